find_package(benchmark REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(sm4bench
  cpu_suite.cc interleave.cc main.cc peers/ipp.cc report.cc workload.cc)
target_link_libraries(sm4bench PRIVATE
  sm4::sm4 sm4d_peers benchmark::benchmark CLI11::CLI11 nlohmann_json::nlohmann_json OpenSSL::Crypto)

find_path(IPP_INCLUDE_DIR ippcpdefs.h)
find_library(IPP_LIBRARY ippcp)
find_library(IPP_MULTI_BUFFER_LIBRARY crypto_mb)
if(IPP_INCLUDE_DIR AND IPP_LIBRARY AND IPP_MULTI_BUFFER_LIBRARY)
  target_compile_definitions(sm4bench PRIVATE SM4D_HAVE_IPP)
  target_include_directories(sm4bench SYSTEM PRIVATE ${IPP_INCLUDE_DIR})
  # That folder holds crypto_mb's headers, and an ippcp.h that must not be found.
  target_compile_options(sm4bench PRIVATE -idirafter${IPP_INCLUDE_DIR}/aggregator)
  target_link_libraries(sm4bench PRIVATE ${IPP_LIBRARY} ${IPP_MULTI_BUFFER_LIBRARY})
else()
  message(STATUS "Intel's IPP not found: sm4bench will not compare with it")
endif()
