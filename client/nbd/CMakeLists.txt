# The nbdkit plugin. Its symbols from nbdkit are bound when nbdkit loads it, and
# a sanitizer's runtime would not be.
find_path(NBDKIT_INCLUDE_DIR nbdkit-plugin.h
  HINTS ${PROJECT_SOURCE_DIR}/.toolchain/debian/storage/usr/include PATHS /usr/include)
if(NOT NBDKIT_INCLUDE_DIR OR SM4D_SANITIZE OR CMAKE_CROSSCOMPILING)
  message(STATUS "The nbdkit plugin will not be built")
  return()
endif()

add_library(nbdkit_plugin MODULE encrypted_disk.cc plugin.cc served_disk.cc)
set_target_properties(nbdkit_plugin PROPERTIES
  PREFIX "" OUTPUT_NAME nbdkit-sm4d-plugin DEFINE_SYMBOL ""
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
# Last, since the folder may hold another C library's headers too.
target_compile_options(nbdkit_plugin PRIVATE -idirafter${NBDKIT_INCLUDE_DIR})
target_link_libraries(nbdkit_plugin PRIVATE sm4d_client)
target_precompile_headers(nbdkit_plugin REUSE_FROM sm4d_grpc_headers)
# gRPC's threads outlive nbdkit's unloading of the plugin.
target_link_options(nbdkit_plugin PRIVATE LINKER:-z,nodelete)
install(TARGETS nbdkit_plugin LIBRARY DESTINATION lib/nbdkit/plugins)
