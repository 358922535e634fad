# An outside project, which knows sm4d only by its installed packages.
cmake_minimum_required(VERSION 3.25)
project(sm4_example CXX)

option(WITH_GPU "Needs the CUDA toolkit" OFF)
option(WITH_CLIENT "Needs the libraries of environment.yml" OFF)

find_package(sm4 0.1 REQUIRED)
add_executable(example example.cc)
target_link_libraries(example PRIVATE sm4::sm4)

if(WITH_GPU)
  find_package(sm4gpu 0.1 REQUIRED)
  add_executable(gpu_example gpu_example.cc)
  target_link_libraries(gpu_example PRIVATE sm4::gpu)
endif()

if(WITH_CLIENT)
  find_package(sm4d 0.1 REQUIRED)
  add_executable(client_example client_example.cc)
  target_link_libraries(client_example PRIVATE sm4d::client)
endif()
