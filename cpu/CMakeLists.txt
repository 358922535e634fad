# libsm4. This folder also builds alone, with nothing but a C++20 compiler.
cmake_minimum_required(VERSION 3.25)
project(sm4 VERSION 0.1.0 LANGUAGES CXX)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Adds one kernel to a library. `flags` are the instruction sets it may use.
function(sm4_add_kernel library source flags)
  cmake_path(GET source STEM name)
  set(kernel ${library}_${name})
  add_library(${kernel} OBJECT ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${source})
  target_link_libraries(${kernel} PRIVATE ${library}_settings)
  # Unoptimised kernels would be unusably slow, and outgrow the stack that is
  # wiped. The last flag clears keystream from the registers on return.
  target_compile_options(${kernel} PRIVATE
    ${flags} -O2 -Wno-psabi -fno-lto -fzero-call-used-regs=used)
  set_target_properties(${kernel} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_sources(${library} PRIVATE $<TARGET_OBJECTS:${kernel}>)
endfunction()

# Defines a build of the library. Tests make further ones, with DEFINITIONS:
#   SM4_EMULATE_X86          GFNI, AVX-512 and VAES kernels on AVX2, by SIMDe
#   SM4_COMPACT_KERNELS      no forced unrolling or inlining
#   SM4_CHECK_CONSTANT_TIME  tells Valgrind which results are public
function(sm4_add_library library)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" DEFINITIONS)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  add_library(${library}_settings INTERFACE)
  target_compile_features(${library}_settings INTERFACE cxx_std_20)
  target_compile_definitions(${library}_settings INTERFACE ${arg_DEFINITIONS})
  target_include_directories(${library}_settings INTERFACE ${here}/include ${here}/..)

  set(sources
    c_api.cc cpu_features.cc dispatch.cc job.cc key.cc run.cc self_test.cc stream.cc
    modes/block_modes.cc modes/ccm.cc modes/cipher.cc modes/cmac.cc
    modes/counter_stream.cc modes/ctr.cc modes/feedback_stream.cc modes/ff1.cc
    modes/gcm.cc modes/gcm_lanes.cc modes/hmac.cc modes/serial_modes.cc modes/siv.cc
    modes/xts.cc)
  list(TRANSFORM sources PREPEND ${here}/)
  add_library(${library} STATIC ${sources})
  target_link_libraries(${library} PRIVATE $<BUILD_INTERFACE:${library}_settings>)
  target_compile_features(${library} PUBLIC cxx_std_20)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${here}/include>)
  set_target_properties(${library} PROPERTIES POSITION_INDEPENDENT_CODE ON)

  # On x86, GCC orders instructions only after it has given out the registers.
  # Ordering them first makes the 16-register kernels up to 30% faster.
  set(ordered)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    set(ordered -fschedule-insns -fsched-pressure)
  endif()
  sm4_add_kernel(${library} portable/portable.cc "${ordered}")
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(aesni -mavx2 -maes -mpclmul ${ordered})
    set(vaes ${aesni} -mvaes -mvpclmulqdq)
    set(gfni -mavx2 -mgfni -mpclmul -mvpclmulqdq)
    set(avx512 ${gfni} -mavx512f -mavx512bw -mavx512vl)
    if(SM4_EMULATE_X86 IN_LIST arg_DEFINITIONS)
      set(vaes ${aesni})
      set(gfni ${aesni} -DSM4_COMPACT_KERNELS)
      set(avx512 ${gfni})
    endif()
    sm4_add_kernel(${library} x86/gfni_avx512.cc "${avx512}")
    sm4_add_kernel(${library} x86/gfni_avx2.cc "${gfni};${ordered}")
    sm4_add_kernel(${library} x86/vaes_avx2.cc "${vaes}")
    sm4_add_kernel(${library} x86/aesni_avx2.cc "${aesni}")
    sm4_add_kernel(${library} x86/bitsliced_avx2.cc "-mavx2;-mpclmul;${ordered}")
    sm4_add_kernel(${library} x86/aesni_ssse3.cc "-mssse3;-maes;-mpclmul;${ordered}")
  elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    sm4_add_kernel(${library} arm/neon_sm4e.cc -march=armv8.2-a+aes+sm4)
    sm4_add_kernel(${library} arm/neon_aes.cc -march=armv8-a+aes)
    sm4_add_kernel(${library} arm/neon_bitsliced.cc "")
    sm4_add_kernel(${library} arm/neon_tbl.cc "")
  endif()
endfunction()

set(definitions)
if(SM4D_SANITIZE)
  set(definitions SM4_COMPACT_KERNELS)
endif()
sm4_add_library(sm4 DEFINITIONS ${definitions})
add_library(sm4::sm4 ALIAS sm4)

# Makes a shared library need no C++ runtime, and export only `symbols`.
function(sm4_export_only library symbols)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${library}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${symbols}; local: *; };\n")
  target_link_options(${library} PRIVATE LINKER:--version-script=${script} LINKER:--gc-sections
    LINKER:--as-needed LINKER:-z,now -static-libstdc++ -static-libgcc)
  set_target_properties(${library} PROPERTIES LINK_DEPENDS ${script} SKIP_BUILD_RPATH ON)
endfunction()

# The C API alone, for programs that have no C++ compiler.
add_library(sm4c SHARED c_api.cc)
add_library(sm4::c ALIAS sm4c)
target_link_libraries(sm4c PRIVATE sm4)
sm4_export_only(sm4c libsm4_*)
set_target_properties(sm4c PROPERTIES EXPORT_NAME c SOVERSION 1)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/sm4)
write_basic_package_version_file(sm4-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS sm4 sm4c EXPORT sm4 COMPONENT sm4 INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/sm4 TYPE INCLUDE COMPONENT sm4)
install(EXPORT sm4 NAMESPACE sm4:: FILE sm4-config.cmake DESTINATION ${package_dir} COMPONENT sm4)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sm4-config-version.cmake
        DESTINATION ${package_dir} COMPONENT sm4)
