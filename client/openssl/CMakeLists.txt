# The OpenSSL provider. It takes only OpenSSL's headers, so that one build serves
# every version from 3.0 on. This folder also builds alone.
cmake_minimum_required(VERSION 3.25)
project(sm4d_provider VERSION 0.1.0 LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  find_package(OpenSSL 3.0 REQUIRED COMPONENTS Crypto)
  add_subdirectory(../../cpu cpu EXCLUDE_FROM_ALL)
endif()

add_library(openssl_provider MODULE
  ccm.cc classic.cc gcm.cc params.cc provider.cc tls_records.cc xts.cc)
set_target_properties(openssl_provider PROPERTIES
  PREFIX "" OUTPUT_NAME sm4d LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_compile_definitions(openssl_provider PRIVATE SM4D_VERSION="${PROJECT_VERSION}")
target_include_directories(openssl_provider PRIVATE ../..)
target_include_directories(openssl_provider SYSTEM PRIVATE ${OPENSSL_INCLUDE_DIR})
target_link_libraries(openssl_provider PRIVATE sm4::sm4)
sm4_export_only(openssl_provider OSSL_provider_init)
install(TARGETS openssl_provider LIBRARY DESTINATION lib/ossl-modules)
