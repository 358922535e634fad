# The sources of libsm4gpu. The tests compile the same ones for the host.
set(SM4_GPU_KERNELS bitsliced.cu block_modes.cu gcm.cu plan.cu s_table.cu t_table.cu)
list(TRANSFORM SM4_GPU_KERNELS PREPEND ${CMAKE_CURRENT_LIST_DIR}/kernels/)
set(SM4_GPU_HOST_SOURCES
  block_plan.cc device_cipher.cc engine.cc kernels/tables.cc lane.cc launcher.cc self_test.cc)
list(TRANSFORM SM4_GPU_HOST_SOURCES PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
set(SM4_GPU_COMPARISONS job_set.cc roads.cc scenarios.cc)
list(TRANSFORM SM4_GPU_COMPARISONS PREPEND ${CMAKE_CURRENT_LIST_DIR}/checks/)
