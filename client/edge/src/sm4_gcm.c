/* GCM, as in NIST SP 800-38D. GHASH goes bit by bit, with masks: it needs no
 * table, and no multiplier, whose time varies on some small chips. */

#include "sm4_internal.h"

typedef struct {
  uint32_t hash_key[4];
  sm4_block sum;
  sm4_block counter;
  sm4_block pad;
  sm4_block tag_pad;
} gcm_state;

/* sum *= hash_key, by Horner's rule from the highest power, the last bit. */
static void multiply(gcm_state* gcm) {
  uint32_t z0 = 0, z1 = 0, z2 = 0, z3 = 0;
  for (uint8_t i = SM4_BLOCK_BYTES; i-- > 0;) {
    uint8_t bits = gcm->sum.bytes[i];
    for (uint8_t bit = 0; bit < 8; ++bit) {
      const uint8_t reduction = (uint8_t)(0 - ((uint8_t)z3 & 1)) & 0xe1;
      const uint32_t mask = 0 - (uint32_t)(bits & 1);
      bits >>= 1;
      z3 = (z3 >> 1 | z2 << 31) ^ (gcm->hash_key[3] & mask);
      z2 = (z2 >> 1 | z1 << 31) ^ (gcm->hash_key[2] & mask);
      z1 = (z1 >> 1 | z0 << 31) ^ (gcm->hash_key[1] & mask);
      z0 = (z0 >> 1) ^ ((uint32_t)reduction << 24) ^ (gcm->hash_key[0] & mask);
    }
  }
  sm4_store_word(gcm->sum.bytes, z0);
  sm4_store_word(gcm->sum.bytes + 4, z1);
  sm4_store_word(gcm->sum.bytes + 8, z2);
  sm4_store_word(gcm->sum.bytes + 12, z3);
}

static void absorb(gcm_state* gcm, const uint8_t* bytes, size_t len) {
  while (len > 0) {
    const uint8_t step = sm4_up_to_a_block(len);
    sm4_xor(gcm->sum.bytes, bytes, step);
    multiply(gcm);
    bytes += step;
    len -= step;
  }
}

static void store_bit_count(uint8_t bytes[8], uint32_t len) {
  sm4_store_word(bytes, len >> 29);
  sm4_store_word(bytes + 4, len << 3);
}

/* sum = GHASH of `aad` and `text`, each padded, and of their lengths. */
static void ghash(gcm_state* gcm, const uint8_t* aad, size_t aad_len,
                  const uint8_t* text, size_t len) {
  sm4_wipe(&gcm->sum, sizeof gcm->sum);
  absorb(gcm, aad, aad_len);
  absorb(gcm, text, len);
  store_bit_count(gcm->pad.bytes, (uint32_t)aad_len);
  store_bit_count(gcm->pad.bytes + 8, (uint32_t)len);
  absorb(gcm, gcm->pad.bytes, SM4_BLOCK_BYTES);
}

static bool start(gcm_state* gcm, const sm4_key* key, const sm4_aead* aead,
                  size_t len) {
  const size_t longest = len | aead->aad_len | aead->nonce_len;
  if (aead->nonce_len == 0 || aead->tag_len < 12 || aead->tag_len > 16 ||
      longest != (uint32_t)longest) {
    return false;
  }
  sm4_wipe(gcm, sizeof *gcm);
  sm4_encrypt_block(key, &gcm->pad, &gcm->pad);
  for (uint8_t i = 0; i < 4; ++i) {
    gcm->hash_key[i] = sm4_load_word(gcm->pad.bytes + 4 * i);
  }
  if (aead->nonce_len == 12) {
    sm4_copy(gcm->counter.bytes, aead->nonce, 12);
    gcm->counter.bytes[15] = 1;
  } else {
    ghash(gcm, NULL, 0, aead->nonce, aead->nonce_len);
    sm4_copy(gcm->counter.bytes, gcm->sum.bytes, SM4_BLOCK_BYTES);
  }
  sm4_encrypt_block(key, &gcm->counter, &gcm->tag_pad);
  return true;
}

static void add_key_stream(gcm_state* gcm, const sm4_key* key, uint8_t* data,
                           size_t len) {
  while (len > 0) {
    const uint8_t step = sm4_up_to_a_block(len);
    sm4_increment(gcm->counter.bytes + SM4_BLOCK_BYTES, 4);
    sm4_encrypt_block(key, &gcm->counter, &gcm->pad);
    sm4_xor(data, gcm->pad.bytes, step);
    data += step;
    len -= step;
  }
}

/* Leaves the tag in `sum`. */
static void authenticate(gcm_state* gcm, const sm4_aead* aead,
                         const uint8_t* ciphertext, size_t len) {
  ghash(gcm, aead->aad, aead->aad_len, ciphertext, len);
  sm4_xor(gcm->sum.bytes, gcm->tag_pad.bytes, SM4_BLOCK_BYTES);
}

sm4_status sm4_gcm_seal(const sm4_key* key, const sm4_aead* aead, uint8_t* data,
                        size_t len, uint8_t* tag) {
  gcm_state gcm;
  if (!start(&gcm, key, aead, len)) return SM4_ERR_LENGTH;
  add_key_stream(&gcm, key, data, len);
  authenticate(&gcm, aead, data, len);
  sm4_copy(tag, gcm.sum.bytes, aead->tag_len);
  sm4_wipe(&gcm, sizeof gcm);
  return SM4_OK;
}

sm4_status sm4_gcm_open(const sm4_key* key, const sm4_aead* aead, uint8_t* data,
                        size_t len, const uint8_t* tag) {
  gcm_state gcm;
  if (!start(&gcm, key, aead, len)) return SM4_ERR_LENGTH;
  authenticate(&gcm, aead, data, len);
  const bool genuine = sm4_equal(gcm.sum.bytes, tag, (uint8_t)aead->tag_len);
  if (genuine) add_key_stream(&gcm, key, data, len);
  sm4_wipe(&gcm, sizeof gcm);
  return genuine ? SM4_OK : SM4_ERR_AUTH;
}
