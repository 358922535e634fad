find_program(SM4D_PROTOC protoc REQUIRED)
find_program(SM4D_GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

set(generated)
foreach(name daemon keys objects records)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/sm4d/v1/${name})
  set(outputs ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND ${SM4D_PROTOC} -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=. --grpc_out=.
            --plugin=protoc-gen-grpc=${SM4D_GRPC_PLUGIN} sm4d/v1/${name}.proto
    DEPENDS sm4d/v1/${name}.proto)
  list(APPEND generated ${outputs})
endforeach()

add_library(sm4d_proto STATIC ${generated})
target_precompile_headers(sm4d_proto REUSE_FROM sm4d_grpc_headers)
target_compile_options(sm4d_proto PRIVATE -w)
target_include_directories(sm4d_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(sm4d_proto PUBLIC gRPC::grpc++ protobuf::libprotobuf absl::cord fmt::fmt)
