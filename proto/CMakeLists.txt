find_program(SM4D_PROTOC protoc REQUIRED)
find_program(SM4D_GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

# Protobuf before version 23 hides a field that is marked as a Cord.
set(source_folder ${CMAKE_CURRENT_SOURCE_DIR})
if(Protobuf_VERSION VERSION_LESS 4.23)
  set(source_folder ${CMAKE_CURRENT_BINARY_DIR}/without_cords)
  file(GLOB_RECURSE files RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.proto)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  foreach(file ${files})
    file(READ ${file} text)
    string(REPLACE " [ctype = CORD]" "" text "${text}")
    file(CONFIGURE OUTPUT ${source_folder}/${file} CONTENT "@text@" @ONLY)
  endforeach()
endif()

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
      COMMAND ${SM4D_PROTOC} -I ${source_folder} ${flags} ${file}.proto
      DEPENDS ${source_folder}/${file}.proto)
    list(APPEND generated ${outputs})
  endforeach()
  add_custom_target(${library}_generated DEPENDS ${generated})
  add_dependencies(sm4d_generated ${library}_generated)

  add_library(${library} STATIC ${generated})
  add_dependencies(${library} ${library}_generated)
  target_precompile_headers(${library} REUSE_FROM sm4d_grpc_headers)
  target_compile_options(${library} PRIVATE -w)
  # Stubs share most of their templates, so together they compile in a third of the time.
  list(FILTER generated INCLUDE REGEX "grpc\\.pb\\.cc$")
  list(TRANSFORM generated PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
  if(generated)
    set_source_files_properties(${generated} PROPERTIES UNITY_GROUP stubs)
    set_target_properties(${library} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  endif()
  target_include_directories(${library} SYSTEM PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
  target_link_libraries(${library} PUBLIC gRPC::grpc++ protobuf::libprotobuf absl::cord fmt::fmt)
endfunction()

file(GLOB api CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} sm4d/v1/*.proto)
list(TRANSFORM api REPLACE "\\.proto$" "")
sm4d_add_proto_library(sm4d_proto STUBS FILES ${api})
sm4d_add_proto_library(sm4d_health_proto STUBS FILES grpc/health/v1/health)
sm4d_add_proto_library(sm4d_reflection_proto FILES grpc/reflection/v1/reflection)
