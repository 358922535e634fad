# It links no libcrypto, since it loads several.
add_executable(provider_test provider_test.cc)
add_dependencies(provider_test openssl_provider)
target_include_directories(provider_test SYSTEM PRIVATE ${OPENSSL_INCLUDE_DIR})
target_link_libraries(provider_test PRIVATE sm4d_test_settings ${CMAKE_DL_LIBS})
target_compile_definitions(provider_test PRIVATE
  SM4D_PROVIDER="$<TARGET_FILE:openssl_provider>" SM4D_LIBCRYPTO="${OPENSSL_CRYPTO_LIBRARY}")
add_test(NAME provider COMMAND provider_test)
