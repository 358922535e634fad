// SM4 by libgcrypt 1.9 or later: ctr, gcm, xts-ieee, and encryption with cbc
// and ecb.

#include <gcrypt.h>

#include "command_line.h"

static void Check(gcry_error_t error) {
  Require(error == 0, gcry_strerror(error));
}

static int ModeNamed(const char* name) {
  if (strcmp(name, "ctr") == 0) return GCRY_CIPHER_MODE_CTR;
  if (strcmp(name, "gcm") == 0) return GCRY_CIPHER_MODE_GCM;
  if (strcmp(name, "cbc") == 0) return GCRY_CIPHER_MODE_CBC;
  if (strcmp(name, "ecb") == 0) return GCRY_CIPHER_MODE_ECB;
  Require(strcmp(name, "xts-ieee") == 0,
          "the modes are ctr, gcm, xts-ieee, cbc and ecb");
  return GCRY_CIPHER_MODE_XTS;
}

int main(int count, char** words) {
  const Request request = ReadRequest(count, words);
  const int mode = ModeNamed(request.mode);
  const bool gcm = mode == GCRY_CIPHER_MODE_GCM;
  unsigned char* text = request.text.data;
  size_t size = request.text.size;

  gcry_check_version(NULL);
  gcry_cipher_hd_t cipher = NULL;
  Check(gcry_cipher_open(&cipher, GCRY_CIPHER_SM4, mode, 0));
  Check(gcry_cipher_setkey(cipher, request.key.data, request.key.size));
  if (mode == GCRY_CIPHER_MODE_CTR) {
    // Given to setiv, a counter is ignored without an error.
    Check(gcry_cipher_setctr(cipher, request.iv.data, request.iv.size));
  } else if (mode != GCRY_CIPHER_MODE_ECB) {
    Check(gcry_cipher_setiv(cipher, request.iv.data, request.iv.size));
  }
  if (gcm)
    Check(gcry_cipher_authenticate(cipher, request.aad.data, request.aad.size));
  if (mode == GCRY_CIPHER_MODE_CBC || mode == GCRY_CIPHER_MODE_ECB) {
    Require(request.encrypt, "sm4d makes no CBC or ECB data to decrypt");
    // PKCS#7, which libgcrypt leaves to its caller.
    const size_t padding = kBlock - size % kBlock;
    memset(text + size, (int)padding, padding);
    size += padding;
  }

  if (request.encrypt) {
    Check(gcry_cipher_encrypt(cipher, text, size, NULL, 0));
    if (gcm) Check(gcry_cipher_gettag(cipher, text + size, kTag));
    size += gcm ? kTag : 0;
  } else {
    Require(!gcm || size >= kTag, "the tag is missing");
    size -= gcm ? kTag : 0;
    Check(gcry_cipher_decrypt(cipher, text, size, NULL, 0));
    if (gcm) Check(gcry_cipher_checktag(cipher, text + size, kTag));
  }
  WriteAll(text, size);
  gcry_cipher_close(cipher);
  return 0;
}
