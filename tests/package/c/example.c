/* Seals "abc" with SM4-GCM in two parts, and opens it whole. */

#include <sm4/c_api.h>
#include <stdio.h>
#include <string.h>

static const uint8_t kKey[16] = {0x01, 0x23, 0x45, 0x67, 0x89, 0xab,
                                 0xcd, 0xef, 0xfe, 0xdc, 0xba, 0x98,
                                 0x76, 0x54, 0x32, 0x10};
static const uint8_t kNonce[12] = {0, 0, 0x12, 0x34, 0x56, 0x78,
                                   0, 0, 0,    0,    0xab, 0xcd};
static const uint8_t kText[3] = {'a', 'b', 'c'};

int main(void) {
  uint8_t sealed[3 + 16];
  libsm4_stream* stream = libsm4_stream_new(kKey);
  if (stream == NULL ||
      libsm4_stream_start(stream, LIBSM4_GCM_SEAL, kNonce, 12, 0) !=
          LIBSM4_OK ||
      libsm4_stream_update(stream, kText, sealed, 1) != LIBSM4_OK ||
      libsm4_stream_update(stream, kText + 1, sealed + 1, 2) != LIBSM4_OK ||
      libsm4_stream_finish(stream, sealed + 3) != LIBSM4_OK) {
    return 1;
  }
  libsm4_stream_free(stream);

  uint8_t opened[3];
  libsm4_key* key = libsm4_key_new(kKey);
  libsm4_job job = {.op = LIBSM4_GCM_OPEN,
                    .key = key,
                    .iv = kNonce,
                    .iv_size = 12,
                    .input = sealed,
                    .input_size = sizeof(sealed),
                    .output = opened,
                    .output_size = sizeof(opened)};
  const libsm4_result result = libsm4_run(&job, 1);
  libsm4_key_free(key);
  if (result != LIBSM4_OK || memcmp(opened, kText, 3) != 0) return 1;

  for (size_t i = 0; i < sizeof(sealed); ++i) printf("%02x", sealed[i]);
  printf("\n");
  return 0;
}
