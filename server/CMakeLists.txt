find_package(spdlog REQUIRED)
find_package(SQLite3 REQUIRED)
if(NOT TARGET SQLite3::SQLite3)  # Its name before CMake 4.3.
  add_library(SQLite3::SQLite3 ALIAS SQLite::SQLite3)
endif()

# All but gRPC and CUDA, so that it can run under ThreadSanitizer.
add_library(sm4d_core STATIC
  daemon.cc state_folder.cc
  db/migrations.cc db/sqlite.cc
  engine/allocator.cc engine/batcher.cc engine/buffer_pool.cc engine/costs.cc
  engine/cpu_engine.cc engine/router.cc engine/thread_pool.cc
  format/key_material.cc format/object.cc format/primitives.cc format/raw.cc
  format/raw_cipher.cc format/record.cc
  keyring/key_wrap.cc keyring/keyring.cc keyring/master_key.cc keyring/snapshot.cc
  service/columns.cc service/gathering.cc service/key_service.cc service/object_stream.cc
  service/raw_service.cc service/raw_stream.cc service/record_service.cc service/stream.cc)
target_link_libraries(sm4d_core
  PUBLIC sm4d_common sm4::sm4 spdlog::spdlog
  PRIVATE OpenSSL::Crypto SQLite3::SQLite3)
target_include_directories(sm4d_core PUBLIC ${PROJECT_SOURCE_DIR}/cuda/include)
target_precompile_headers(sm4d_core REUSE_FROM sm4d_core_headers)

add_library(sm4d_rpc STATIC
  rpc/daemon_handler.cc rpc/key_handler.cc rpc/object_handler.cc rpc/raw_handler.cc
  rpc/record_handler.cc rpc/rpc_server.cc)
target_link_libraries(sm4d_rpc PUBLIC sm4d_core sm4d_channel
  PRIVATE sm4d_health_proto gRPC::grpc++_reflection)
target_precompile_headers(sm4d_rpc REUSE_FROM sm4d_grpc_headers)

# The tests link this to a stand-in for CUDA too.
add_library(sm4d_main OBJECT main.cc)
target_link_libraries(sm4d_main PUBLIC sm4d_rpc sm4d_program)
target_precompile_headers(sm4d_main REUSE_FROM sm4d_grpc_headers)

if(SM4D_CUDA)
  add_executable(sm4d engine/gpus_cuda.cc)
  target_link_libraries(sm4d PRIVATE sm4::gpu)
else()
  add_executable(sm4d engine/gpus_absent.cc)
endif()
target_link_libraries(sm4d PRIVATE sm4d_main)
install(TARGETS sm4d)
