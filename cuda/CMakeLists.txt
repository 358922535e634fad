# libsm4gpu. This folder also builds alone, with CMake, nvcc and ../cpu.
cmake_minimum_required(VERSION 3.25)

# Machine code for each family from Turing on, and PTX for any other.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90 100-real 120-real)
endif()
project(sm4gpu VERSION 0.1.0 LANGUAGES CXX CUDA)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
if(NOT TARGET sm4::sm4)
  add_subdirectory(../cpu cpu)
endif()
find_package(CUDAToolkit 13.0 REQUIRED)
find_package(Threads REQUIRED)
include(sources.cmake)

add_library(sm4gpu_kernels OBJECT ${SM4_GPU_KERNELS})
# Options that were meant for the host's compiler are dropped.
set_target_properties(sm4gpu_kernels PROPERTIES
  COMPILE_OPTIONS "" CUDA_STANDARD 20 POSITION_INDEPENDENT_CODE ON)
target_include_directories(sm4gpu_kernels PRIVATE ..)
target_link_libraries(sm4gpu_kernels PRIVATE sm4::sm4)
# A spill would be slow, and would leave secrets in memory that is never wiped.
target_compile_options(sm4gpu_kernels PRIVATE
  -Xptxas=-warn-spills,-warn-lmem-usage --threads=0)

add_library(sm4gpu STATIC ${SM4_GPU_HOST_SOURCES} $<TARGET_OBJECTS:sm4gpu_kernels>)
add_library(sm4::gpu ALIAS sm4gpu)
set_target_properties(sm4gpu PROPERTIES POSITION_INDEPENDENT_CODE ON LINKER_LANGUAGE CXX)
target_include_directories(sm4gpu PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE ..)
target_link_libraries(sm4gpu PUBLIC sm4::sm4 CUDA::cudart_static Threads::Threads)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/sm4gpu)
set_target_properties(sm4gpu PROPERTIES EXPORT_NAME gpu)
write_basic_package_version_file(sm4gpu-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS sm4gpu EXPORT sm4gpu-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/sm4 TYPE INCLUDE)
install(EXPORT sm4gpu-targets NAMESPACE sm4:: DESTINATION ${package_dir})
install(FILES sm4gpu-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/sm4gpu-config-version.cmake
        DESTINATION ${package_dir})

add_library(sm4gpu_checks STATIC EXCLUDE_FROM_ALL ${SM4_GPU_CHECKS})
target_include_directories(sm4gpu_checks PUBLIC ..)
target_link_libraries(sm4gpu_checks PUBLIC sm4::gpu)
add_executable(gpu_check checks/main.cc)
target_link_libraries(gpu_check PRIVATE sm4gpu_checks)
