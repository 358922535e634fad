find_package(indicators REQUIRED)
find_package(ZLIB REQUIRED)

file(GLOB client_sources CONFIGURE_DEPENDS cpp/*.cc)
add_library(sm4d_client STATIC ${client_sources})
add_library(sm4d::client ALIAS sm4d_client)
target_link_libraries(sm4d_client PUBLIC sm4d_channel PRIVATE ZLIB::ZLIB)
target_precompile_headers(sm4d_client REUSE_FROM sm4d_grpc_headers)
sm4d_compile_together(sm4d_client)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cc)
add_executable(sm4ctl ${cli_sources})
target_link_libraries(sm4ctl PRIVATE
  sm4d_client sm4d_health_proto sm4d_program
  indicators::indicators nlohmann_json::nlohmann_json OpenSSL::Crypto)
# None of this code touches bulk data, and unoptimised it compiles twice as fast.
target_compile_options(sm4ctl PRIVATE -O0)
target_precompile_headers(sm4ctl PRIVATE
  ${SM4D_CORE_HEADERS} <CLI/CLI.hpp> <nlohmann/json.hpp> <google/protobuf/timestamp.pb.h>)
sm4d_compile_together(sm4ctl)
install(TARGETS sm4ctl)

add_subdirectory(nbd)
add_subdirectory(openssl)
add_subdirectory(java/native)
