find_package(indicators REQUIRED)

add_library(sm4d_client STATIC
  cpp/batches.cc cpp/client.cc cpp/client_objects.cc cpp/client_raw.cc cpp/client_records.cc
  cpp/connection.cc cpp/streams.cc)
add_library(sm4d::client ALIAS sm4d_client)
target_link_libraries(sm4d_client PUBLIC sm4d_channel)
target_precompile_headers(sm4d_client REUSE_FROM sm4d_grpc_headers)

add_executable(sm4ctl
  cli/crypt_commands.cc cli/files.cc cli/inspect_command.cc cli/interrupts.cc
  cli/key_commands.cc cli/main.cc cli/printing.cc cli/progress.cc cli/raw_commands.cc
  cli/status_command.cc cli/transfer.cc)
target_link_libraries(sm4ctl PRIVATE
  sm4d_client sm4d_program indicators::indicators nlohmann_json::nlohmann_json)
# None of this code touches bulk data, and unoptimised it compiles twice as fast.
target_compile_options(sm4ctl PRIVATE -O0)
target_precompile_headers(sm4ctl PRIVATE
  ${SM4D_CORE_HEADERS} <CLI/CLI.hpp> <nlohmann/json.hpp> <google/protobuf/timestamp.pb.h>)
install(TARGETS sm4ctl)
