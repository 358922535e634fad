cmake_minimum_required(VERSION 3.25)
project(sm4d VERSION 0.1.0 LANGUAGES CXX)

option(SM4D_TESTS "Build the tests" ON)
option(SM4D_BENCH "Build sm4bench" ON)
option(SM4D_WERROR "Treat warnings as errors" OFF)
set(SM4D_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# Abseil's packaged build has NDEBUG, and callers must agree with it.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
add_compile_definitions(NDEBUG)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${SM4D_WERROR})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
# Binding a symbol lazily would save every vector register to the stack.
add_link_options(LINKER:-z,now LINKER:-z,relro)
if(SM4D_SANITIZE)
  add_compile_options(-fsanitize=${SM4D_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -g1 -O1)
  add_link_options(-fsanitize=${SM4D_SANITIZE})
endif()
include_directories(${PROJECT_SOURCE_DIR})

find_package(OpenSSL 3.0 REQUIRED COMPONENTS Crypto)

add_subdirectory(cpu)
if(SM4D_TESTS OR SM4D_BENCH)
  add_subdirectory(bench/peers)
endif()
if(SM4D_BENCH)
  add_subdirectory(bench)
endif()
if(SM4D_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
