# An outside project with no C++ compiler.
cmake_minimum_required(VERSION 3.25)
project(sm4_c_example C)

find_package(sm4 0.1 REQUIRED)
add_executable(example example.c)
target_compile_options(example PRIVATE -std=c99 -pedantic-errors -Wall -Werror)
target_link_libraries(example PRIVATE sm4::c)
