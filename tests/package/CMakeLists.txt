# An outside project, which knows libsm4 only by its installed package.
cmake_minimum_required(VERSION 3.25)
project(sm4_example CXX)

find_package(sm4 0.1 REQUIRED)
add_executable(example example.cc)
target_link_libraries(example PRIVATE sm4::sm4)

enable_testing()
add_test(NAME example COMMAND example)
set_tests_properties(example PROPERTIES
  PASS_REGULAR_EXPRESSION "^dc3b500cc82109d925026ff0f6959a051811f1\n$")
