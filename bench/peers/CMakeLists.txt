find_path(GCRYPT_INCLUDE_DIR gcrypt.h REQUIRED)
find_library(GCRYPT_LIBRARY gcrypt REQUIRED)

add_library(sm4d_peers STATIC libgcrypt.cc openssl.cc)
target_include_directories(sm4d_peers SYSTEM PRIVATE ${GCRYPT_INCLUDE_DIR})
# Only libsm4's headers: each program picks which build of the library it links.
target_include_directories(sm4d_peers PUBLIC ${PROJECT_SOURCE_DIR}/cpu/include)
target_link_libraries(sm4d_peers PRIVATE ${GCRYPT_LIBRARY} OpenSSL::Crypto)
