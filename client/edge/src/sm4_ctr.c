#include "sm4_internal.h"

void sm4_ctr_start(sm4_ctr* ctr, const uint8_t iv[SM4_BLOCK_BYTES]) {
  sm4_copy(ctr->counter.bytes, iv, SM4_BLOCK_BYTES);
  ctr->used = SM4_BLOCK_BYTES;
}

void sm4_ctr_crypt(const sm4_key* key, sm4_ctr* ctr, uint8_t* data,
                   size_t len) {
  while (len-- > 0) {
    if (ctr->used == SM4_BLOCK_BYTES) {
      sm4_encrypt_block(key, &ctr->counter, &ctr->pad);
      sm4_increment(ctr->counter.bytes + SM4_BLOCK_BYTES, SM4_BLOCK_BYTES);
      ctr->used = 0;
    }
    *data++ ^= ctr->pad.bytes[ctr->used++];
  }
}
