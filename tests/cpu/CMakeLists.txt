add_library(cpu_test_messages OBJECT message.cc plain_ff1.cc)
target_compile_options(cpu_test_messages PRIVATE -O1)
target_link_libraries(cpu_test_messages PUBLIC sm4d_peers OpenSSL::Crypto)

# Compiled once, and linked to each build of the library.
add_library(cpu_test_cases OBJECT
  batch_test.cc c_api_test.cc dispatch_test.cc known_answers_test.cc modes_test.cc stream_test.cc
  validation_test.cc values_test.cc vectors_test.cc)
target_link_libraries(cpu_test_cases PUBLIC sm4d_peers sm4d_test_settings nlohmann_json::nlohmann_json)
target_precompile_headers(cpu_test_cases REUSE_FROM sm4d_test_headers)

add_executable(cpu_test)
target_link_libraries(cpu_test PRIVATE cpu_test_cases cpu_test_messages sm4::sm4)
add_test(NAME cpu COMMAND cpu_test)
if(SM4D_SANITIZE)
  set_tests_properties(cpu PROPERTIES ENVIRONMENT SM4D_SLOW_CPU=1)
  return()
endif()
target_sources(cpu_test PRIVATE residue_test.cc)

add_executable(timing_check timing_check.cc)
target_compile_options(timing_check PRIVATE -O2)
target_link_libraries(timing_check PRIVATE sm4::sm4)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  target_sources(cpu_test PRIVATE ../arm/hide_crypto.cc)
  target_link_options(cpu_test PRIVATE LINKER:--wrap=getauxval)
endif()
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()

# One more build of the library serves two checks: it runs every backend on any
# AVX2 host, and so under Valgrind too.
find_path(SIMDE_INCLUDE_DIR simde/x86/gfni.h REQUIRED)
find_path(VALGRIND_INCLUDE_DIR valgrind/memcheck.h REQUIRED)
sm4_add_library(sm4_emulated DEFINITIONS SM4_EMULATE_X86 SM4_CHECK_CONSTANT_TIME)
target_compile_options(sm4_emulated PRIVATE -O2)
target_include_directories(sm4_emulated_settings SYSTEM INTERFACE
  ${SIMDE_INCLUDE_DIR} ${VALGRIND_INCLUDE_DIR})

add_executable(cpu_emulated_test)
target_link_libraries(cpu_emulated_test PRIVATE cpu_test_cases cpu_test_messages sm4_emulated)
add_test(NAME cpu_emulated COMMAND cpu_emulated_test --gtest_filter=*gfni*:*vaes*)
set_tests_properties(cpu_emulated PROPERTIES ENVIRONMENT SM4D_SLOW_CPU=1)

add_executable(constant_time_test constant_time_test.cc)
target_include_directories(constant_time_test SYSTEM PRIVATE ${VALGRIND_INCLUDE_DIR})
target_link_libraries(constant_time_test PRIVATE cpu_test_messages sm4_emulated sm4d_test_settings)
target_precompile_headers(constant_time_test REUSE_FROM sm4d_test_headers)
find_program(VALGRIND valgrind REQUIRED)
add_test(NAME constant_time COMMAND ${VALGRIND} --quiet $<TARGET_FILE:constant_time_test>)
