foreach(folder base format text transport)
  file(GLOB ${folder}_sources CONFIGURE_DEPENDS ${folder}/*.cc)
endforeach()
list(FILTER transport_sources EXCLUDE REGEX "/channel_settings.cc$")

add_library(sm4d_base STATIC ${base_sources})
target_include_directories(sm4d_base PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpu/include>)
target_compile_features(sm4d_base PUBLIC cxx_std_20)
target_compile_definitions(sm4d_base PUBLIC SM4D_VERSION="${PROJECT_VERSION}")
target_link_libraries(sm4d_base PUBLIC absl::status absl::statusor absl::strings fmt::fmt sm4::sm4
  PRIVATE OpenSSL::Crypto)

# With this and a key, a program can seal and open all that the daemon does.
add_library(sm4d_format STATIC ${format_sources})
target_link_libraries(sm4d_format PUBLIC sm4d_base PRIVATE OpenSSL::Crypto)
sm4d_compile_together(sm4d_format)

add_library(sm4d_common STATIC ${text_sources} ${transport_sources})
target_link_libraries(sm4d_common PUBLIC sm4d_format absl::any_invocable absl::cord
  PRIVATE ICU::uc OpenSSL::Crypto)
foreach(library sm4d_base sm4d_format sm4d_common)
  target_precompile_headers(${library} REUSE_FROM sm4d_core_headers)
endforeach()

# Apart, so that the daemon's core need not link gRPC.
add_library(sm4d_channel STATIC transport/channel_settings.cc)
target_link_libraries(sm4d_channel PUBLIC sm4d_common sm4d_proto)
target_precompile_headers(sm4d_channel REUSE_FROM sm4d_grpc_headers)

add_library(sm4d_program STATIC program/completion.cc program/program.cc)
target_link_libraries(sm4d_program PUBLIC sm4d_common CLI11::CLI11)
target_compile_options(sm4d_program PRIVATE -O0)

# CLI11's own code takes 20 seconds to compile, so that is done once.
get_target_property(cli11_headers CLI11::CLI11 INTERFACE_INCLUDE_DIRECTORIES)
file(GLOB cli11_code ${cli11_headers}/CLI/impl/*_inl.hpp)
if(cli11_code)
  list(TRANSFORM cli11_code REPLACE "(.+)" "#include \"\\1\"\n")
  string(JOIN "" lines ${cli11_code})
  file(CONFIGURE OUTPUT cli11.cc CONTENT "#include <CLI/CLI.hpp>\n@lines@" @ONLY)
  target_sources(sm4d_program PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/cli11.cc)
  target_compile_definitions(sm4d_program PUBLIC CLI11_COMPILE)
endif()
