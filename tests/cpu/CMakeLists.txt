# Compiled once, and linked to each build of the library.
add_library(cpu_test_messages OBJECT message.cc)
target_link_libraries(cpu_test_messages PUBLIC sm4d_peers)

add_library(cpu_test_cases OBJECT
  batch_test.cc dispatch_test.cc known_answers_test.cc modes_test.cc
  validation_test.cc vectors_test.cc)
target_link_libraries(cpu_test_cases PUBLIC
  sm4d_peers GTest::gmock GTest::gtest_main nlohmann_json::nlohmann_json)

add_executable(cpu_test)
target_link_libraries(cpu_test PRIVATE cpu_test_cases cpu_test_messages sm4::sm4)
add_test(NAME cpu COMMAND cpu_test)
if(SM4D_SANITIZE)
  set_tests_properties(cpu PROPERTIES ENVIRONMENT SM4D_SLOW_CPU=1)
else()
  target_sources(cpu_test PRIVATE residue_test.cc)
endif()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  find_path(SIMDE_INCLUDE_DIR simde/x86/gfni.h REQUIRED)
  sm4_add_library(sm4_emulated DEFINITIONS SM4_EMULATE_X86 SM4_COMPACT_KERNELS)
  target_include_directories(sm4_emulated_settings SYSTEM INTERFACE ${SIMDE_INCLUDE_DIR})
  add_executable(cpu_emulated_test)
  target_link_libraries(cpu_emulated_test PRIVATE cpu_test_cases cpu_test_messages sm4_emulated)
  add_test(NAME cpu_emulated COMMAND cpu_emulated_test --gtest_filter=*gfni*:*vaes*)
  set_tests_properties(cpu_emulated PROPERTIES ENVIRONMENT SM4D_SLOW_CPU=1)
endif()
