# find_package(sm4gpu) gives sm4::gpu.
include(CMakeFindDependencyMacro)
find_dependency(sm4 HINTS ${CMAKE_CURRENT_LIST_DIR}/../sm4)
find_dependency(CUDAToolkit 13.0)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/sm4gpu-targets.cmake)
