# Cross-compiles for 64-bit Arm against Debian's libraries, from .toolchain/.
cmake_path(SET toolchain NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../.toolchain)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_SYSROOT ${toolchain}/debian/arm64)
set(CMAKE_LIBRARY_ARCHITECTURE aarch64-linux-gnu)
set(CMAKE_CXX_COMPILER ${toolchain}/arm/bin/aarch64-conda-linux-gnu-g++)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${CMAKE_SYSROOT})
set(ENV{PKG_CONFIG_LIBDIR} ${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig)

# This compiler does not know Debian's folders for each architecture, and its
# own C++ library is newer than Debian's.
set(libraries ${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu)
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so
                OUTPUT_VARIABLE own_library COMMAND_ERROR_IS_FATAL ANY)
cmake_path(GET own_library PARENT_PATH own_libraries)
set(CMAKE_CXX_FLAGS_INIT "-B${libraries} -isystem ${CMAKE_SYSROOT}/usr/include/aarch64-linux-gnu")
set(CMAKE_EXE_LINKER_FLAGS_INIT
  "-L${own_libraries} -Wl,-rpath,${own_libraries} -L${CMAKE_SYSROOT}/lib/aarch64-linux-gnu \
   -Wl,-rpath-link,${own_libraries}:${libraries}:${CMAKE_SYSROOT}/lib/aarch64-linux-gnu")

# GCC 14 reports a false overflow inside Debian's fmt 9. Native builds keep the warnings.
string(APPEND CMAKE_CXX_FLAGS_INIT " -Wno-array-bounds -Wno-stringop-overflow")

# Generated code must match Debian's Protobuf, so its own generators run, in qemu.
foreach(generator protoc grpc_cpp_plugin)
  file(WRITE ${toolchain}/debian/host/${generator} "#!/bin/sh
exec ${toolchain}/debian/host/usr/bin/qemu-aarch64-static -L ${CMAKE_SYSROOT} \\
  ${CMAKE_SYSROOT}/usr/bin/${generator} \"$@\"\n")
  file(CHMOD ${toolchain}/debian/host/${generator} PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
endforeach()
set(SM4D_PROTOC ${toolchain}/debian/host/protoc CACHE FILEPATH "")
set(SM4D_GRPC_PLUGIN ${toolchain}/debian/host/grpc_cpp_plugin CACHE FILEPATH "")
set(Protobuf_PROTOC_EXECUTABLE ${SM4D_PROTOC} CACHE FILEPATH "")
