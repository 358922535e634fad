# The sources of libsm4gpu. The tests compile the same ones for the host.
set(SM4_GPU_KERNELS bitsliced.cu block_modes.cu compare.cu gcm.cu s_table.cu t_table.cu)
list(TRANSFORM SM4_GPU_KERNELS PREPEND ${CMAKE_CURRENT_LIST_DIR}/kernels/)
set(SM4_GPU_HOST_SOURCES
  block_plan.cc device_cipher.cc device_opener.cc engine.cc fault.cc job_table.cc
  kernels/tables.cc lane.cc launcher.cc self_test.cc)
list(TRANSFORM SM4_GPU_HOST_SOURCES PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
set(SM4_GPU_CHECKS job_set.cc roads.cc scenarios.cc speeds.cc testbed.cc)
list(TRANSFORM SM4_GPU_CHECKS PREPEND ${CMAKE_CURRENT_LIST_DIR}/checks/)
