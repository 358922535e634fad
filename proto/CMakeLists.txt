find_program(SM4D_PROTOC protoc REQUIRED)
find_program(SM4D_GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

add_custom_target(sm4d_generated)

# Each of FILES is a .proto file's path, less its ending. With STUBS, the library
# has their services as well as their messages.
function(sm4d_add_proto_library library)
  cmake_parse_arguments(PARSE_ARGV 1 arg STUBS "" FILES)
  set(generated)
  foreach(file ${arg_FILES})
    set(outputs ${file}.pb.cc ${file}.pb.h)
    set(flags --cpp_out=.)
    if(arg_STUBS)
      list(APPEND outputs ${file}.grpc.pb.cc ${file}.grpc.pb.h)
      list(APPEND flags --grpc_out=. --plugin=protoc-gen-grpc=${SM4D_GRPC_PLUGIN})
    endif()
    add_custom_command(
      OUTPUT ${outputs}
      COMMAND ${SM4D_PROTOC} -I ${CMAKE_CURRENT_SOURCE_DIR} ${flags} ${file}.proto
      DEPENDS ${file}.proto)
    list(APPEND generated ${outputs})
  endforeach()
  add_custom_target(${library}_generated DEPENDS ${generated})
  add_dependencies(sm4d_generated ${library}_generated)

  add_library(${library} STATIC ${generated})
  add_dependencies(${library} ${library}_generated)
  target_precompile_headers(${library} REUSE_FROM sm4d_grpc_headers)
  target_compile_options(${library} PRIVATE -w)
  target_include_directories(${library} SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${library} PUBLIC gRPC::grpc++ protobuf::libprotobuf absl::cord fmt::fmt)
endfunction()

sm4d_add_proto_library(sm4d_proto STUBS
  FILES sm4d/v1/daemon sm4d/v1/keys sm4d/v1/objects sm4d/v1/records)
sm4d_add_proto_library(sm4d_health_proto FILES grpc/health/v1/health)
