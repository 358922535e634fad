// The modes that `openssl enc` lacks, by OpenSSL 3.2 or later: gcm, xts-gb and
// xts-ieee.

#include <limits.h>
#include <openssl/evp.h>

#include "command_line.h"

int main(int count, char** words) {
  const Request request = ReadRequest(count, words);
  const bool gcm = strcmp(request.mode, "gcm") == 0;
  const bool gb = strcmp(request.mode, "xts-gb") == 0;
  Require(gcm || gb || strcmp(request.mode, "xts-ieee") == 0,
          "the modes are gcm, xts-gb and xts-ieee");
  Require(request.key.size == (gcm ? 16 : 32), "the key has the wrong size");
  Require(gcm || request.iv.size == kBlock, "the tweak must have 16 bytes");
  Require(request.text.size < INT_MAX - kTag, "the input is too large");

  size_t iv_size = request.iv.size;
  const OSSL_PARAM settings[] = {
      gcm ? OSSL_PARAM_construct_size_t("ivlen", &iv_size)
          : OSSL_PARAM_construct_utf8_string("xts_standard", gb ? "GB" : "IEEE",
                                             0),
      OSSL_PARAM_construct_end()};
  EVP_CIPHER* cipher =
      EVP_CIPHER_fetch(NULL, gcm ? "SM4-GCM" : "SM4-XTS", NULL);
  Require(cipher != NULL, "this OpenSSL lacks the mode");
  EVP_CIPHER_CTX* context = EVP_CIPHER_CTX_new();
  // The IV's size must be set before the IV is.
  Require(EVP_CipherInit_ex2(context, cipher, NULL, NULL, request.encrypt,
                             settings) &&
              EVP_CipherInit_ex2(context, NULL, request.key.data,
                                 request.iv.data, -1, NULL),
          "bad key or IV");

  unsigned char* text = request.text.data;
  int size = (int)request.text.size;
  int written = 0;
  if (gcm) {
    Require(EVP_CipherUpdate(context, NULL, &written, request.aad.data,
                             (int)request.aad.size),
            "bad associated data");
  }
  if (gcm && !request.encrypt) {
    Require(size >= kTag, "the tag is missing");
    size -= kTag;
    EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, kTag, text + size);
  }
  Require(EVP_CipherUpdate(context, text, &written, text, size),
          "the input has a size that the mode does not take");
  Require(EVP_CipherFinal_ex(context, text + size, &written),
          "the tag does not match");
  if (gcm && request.encrypt) {
    EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, kTag, text + size);
    size += kTag;
  }
  WriteAll(text, size);
  EVP_CIPHER_CTX_free(context);
  EVP_CIPHER_free(cipher);
  return 0;
}
