# The module sm4d_native. pip builds this folder alone, with a C++20 compiler and,
# for its CUDA part, nvcc 13.
cmake_minimum_required(VERSION 3.26)
project(sm4d_native LANGUAGES CXX)
cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../../)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(${root}cpu cpu EXCLUDE_FROM_ALL)
  find_package(CUDAToolkit 13.0 QUIET)
  option(SM4D_CUDA "Open tensors on NVIDIA GPUs" ${CUDAToolkit_FOUND})
  if(SM4D_CUDA)
    add_subdirectory(${root}cuda cuda EXCLUDE_FROM_ALL)
  endif()
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

# `gpu` is the library for its CUDA part, or empty.
function(sm4d_add_python_module target gpu)
  nanobind_add_module(${target} STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
    module.cc objects.cc records.cc range_reader.cc
    ${root}common/base/cores.cc ${root}common/format/chunks.cc ${root}common/format/leased_record.cc)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME sm4d_native)
  target_include_directories(${target} PRIVATE ${root})
  target_link_libraries(${target} PRIVATE sm4::sm4 Threads::Threads ${gpu})
  # The process may already have an older C++ library, and another CUDA runtime.
  target_link_options(${target} PRIVATE
    -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL LINKER:-z,now)
  if(gpu)
    target_sources(${target} PRIVATE gpu.cc)
    target_compile_definitions(${target} PRIVATE SM4D_NATIVE_GPU)
  endif()
endfunction()

if(SM4D_CUDA)
  set(gpu sm4::gpu)
endif()
sm4d_add_python_module(sm4d_native "${gpu}")

if(PROJECT_IS_TOP_LEVEL)
  install(TARGETS sm4d_native LIBRARY DESTINATION . COMPONENT python)
else()
  set_target_properties(sm4d_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/python)
endif()

if(TARGET sm4gpu_stand_in)
  sm4d_add_python_module(sm4d_native_stand_in sm4gpu_stand_in)
  target_sources(sm4d_native_stand_in PRIVATE ${root}tests/cuda/stand_in/for_python.cc)
  target_include_directories(sm4d_native_stand_in BEFORE PRIVATE ${root}tests/cuda/stand_in/include)
  set_target_properties(sm4d_native_stand_in PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/python_stand_in)
endif()
