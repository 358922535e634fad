# cuda/ compiled for the host, over a stand-in for CUDA. Nothing here is installed.
find_package(Boost 1.74 CONFIG QUIET COMPONENTS context)
if(NOT Boost_FOUND)
  message(NOTICE "SKIPPED: the GPU code's tests, which need Boost.Context")
  return()
endif()
include(${PROJECT_SOURCE_DIR}/cuda/sources.cmake)

# Its headers must be found before those in cuda/ that they replace.
include_directories(BEFORE stand_in/include)

# ThreadSanitizer cannot follow fibers, and only one runs at a time.
function(sm4d_runs_on_fibers)
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX
    COMPILE_OPTIONS "-xc++;-O1;-fno-strict-aliasing;-fno-sanitize=thread")
endfunction()

sm4d_runs_on_fibers(${SM4_GPU_KERNELS} stand_in/grid.cc)
add_library(sm4gpu_stand_in STATIC
  ${SM4_GPU_KERNELS} ${SM4_GPU_HOST_SOURCES} stand_in/grid.cc stand_in/runtime.cc)
target_include_directories(sm4gpu_stand_in PUBLIC ${PROJECT_SOURCE_DIR}/cuda/include)
target_link_libraries(sm4gpu_stand_in PUBLIC sm4::sm4 PRIVATE Boost::context)

add_library(stand_in_checks STATIC ${SM4_GPU_CHECKS})
target_link_libraries(stand_in_checks PUBLIC sm4gpu_stand_in)
add_executable(gpu_check_stand_in ${PROJECT_SOURCE_DIR}/cuda/checks/main.cc)
target_link_libraries(gpu_check_stand_in PRIVATE stand_in_checks)

# sm4bench runs this.
add_executable(gpu_faults faults.cc)
target_link_libraries(gpu_faults PRIVATE stand_in_checks)

add_library(gpu_comparisons OBJECT comparisons_test.cc)
target_link_libraries(gpu_comparisons PUBLIC stand_in_checks sm4d_peers sm4d_test_settings)

add_library(stand_in_gpus OBJECT ${PROJECT_SOURCE_DIR}/server/engine/gpus_cuda.cc)
target_link_libraries(stand_in_gpus PUBLIC sm4gpu_stand_in sm4d_core)

add_executable(sm4d_stand_in)
target_link_libraries(sm4d_stand_in PRIVATE sm4d_main stand_in_gpus)

add_executable(gpu_test device_cipher_test.cc device_opener_test.cc engine_test.cc gpus_test.cc)
target_link_libraries(gpu_test PRIVATE gpu_comparisons stand_in_gpus)
add_test(NAME gpu COMMAND gpu_test)
if(SM4D_CUDA AND SM4D_BENCH)
  add_test(NAME gpu_static COMMAND sm4bench gpu-static)
endif()

# The comparisons must fail on `road` once `source` has lost the text `removed`.
function(sm4d_add_mutant name source removed replacement road)
  set(original ${PROJECT_SOURCE_DIR}/cuda/${source})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${original})
  file(READ ${original} text)
  string(REPLACE "${removed}" "${replacement}" mutated "${text}")
  if(mutated STREQUAL text)
    message(FATAL_ERROR "cuda/${source} no longer has \"${removed}\"")
  endif()
  set(mutant ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  file(CONFIGURE OUTPUT ${mutant} CONTENT "@mutated@" @ONLY)
  sm4d_runs_on_fibers(${mutant})
  add_executable(${name} ${mutant})
  target_link_libraries(${name} PRIVATE gpu_comparisons)
  add_test(NAME ${name} COMMAND ${name} --gtest_filter=*/${road})
  set_tests_properties(${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "is right for [0-9]+ bytes|differs from")
endfunction()

if(NOT SM4D_SANITIZE)
  sm4d_add_mutant(gpu_without_barrier kernels/t_table.cu "__syncthreads()" "" device_t_table)
  # Its barriers are in this header.
  set(sliced "#include \"cuda/kernels/sliced.cuh\"")
  sm4d_add_mutant(gpu_without_warp_barrier kernels/bitsliced.cu
    "${sliced}" "#define __syncwarp()\n${sliced}" device_bitsliced)
  sm4d_add_mutant(gpu_without_row_barrier kernels/block_modes.cu
    "__syncwarp()" "" device_bitsliced_one_block)
  sm4d_add_mutant(gpu_without_chaining lane.cc
    "job.op == Op::kCbcDecrypt && from != 0" false engine_pinned)
  sm4d_add_mutant(gpu_without_stream_wait lane.cc
    "cudaEventSynchronize(done_.get())" cudaSuccess engine_staged)
endif()
