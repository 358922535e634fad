# The library that the Java client's jar carries, laid out as in the jar.
find_path(JNI_INCLUDE_DIR jni.h
  HINTS ${PROJECT_SOURCE_DIR}/.toolchain/java/include $ENV{JAVA_HOME}/include)
if(NOT JNI_INCLUDE_DIR OR SM4D_SANITIZE OR CMAKE_CROSSCOMPILING)
  message(STATUS "The Java client's library will not be built")
  return()
endif()

set(format ${PROJECT_SOURCE_DIR}/common/format)
add_library(sm4d_jni MODULE jni.cc ${format}/chunks.cc ${format}/leased_record.cc)
string(REPLACE x86_64 amd64 java_arch ${CMAKE_SYSTEM_PROCESSOR})
set_target_properties(sm4d_jni PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/java/sm4d/Linux-${java_arch})
target_include_directories(sm4d_jni PRIVATE ${PROJECT_SOURCE_DIR})
# Last, since the folder may hold other libraries' headers too.
target_compile_options(sm4d_jni PRIVATE
  -idirafter${JNI_INCLUDE_DIR} -idirafter${JNI_INCLUDE_DIR}/linux)
target_link_libraries(sm4d_jni PRIVATE sm4::sm4)
sm4_export_only(sm4d_jni Java_sm4d_*)
