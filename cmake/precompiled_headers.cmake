# Most of the time to compile a file goes to these headers, so they are compiled
# once. -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON turns that off.

set(SM4D_CORE_HEADERS
  <absl/functional/any_invocable.h> <absl/status/statusor.h> <absl/strings/cord.h>
  <fmt/format.h> <algorithm> <chrono> <condition_variable> <deque> <filesystem>
  <functional> <map> <memory> <span> <thread> <vector>)
set(SM4D_GRPC_HEADERS
  ${SM4D_CORE_HEADERS} <grpcpp/grpcpp.h> <google/protobuf/timestamp.pb.h>)

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cc CONTENT "")

# Defines a set of headers that targets take with REUSE_FROM.
function(sm4d_add_header_set name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;LIBRARIES")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cc)
  target_precompile_headers(${name} PRIVATE ${arg_HEADERS})
  target_link_libraries(${name} PRIVATE absl::status fmt::fmt ${arg_LIBRARIES})
endfunction()

sm4d_add_header_set(sm4d_core_headers HEADERS ${SM4D_CORE_HEADERS})
sm4d_add_header_set(sm4d_grpc_headers HEADERS ${SM4D_GRPC_HEADERS} LIBRARIES gRPC::grpc++)

# Most of the rest goes to templates that each file instantiates anew, so the
# larger targets are compiled a folder at a time. Within a folder and those below
# it, even private names must differ. -DCMAKE_UNITY_BUILD=OFF turns that off.
function(sm4d_compile_together target)
  if(DEFINED CMAKE_UNITY_BUILD)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    get_filename_component(path ${source} ABSOLUTE)
    cmake_path(RELATIVE_PATH path BASE_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    string(REGEX MATCH "^[a-z]*/" folder ${path})
    string(MAKE_C_IDENTIFIER "in_${folder}" folder)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
  endforeach()
endfunction()
