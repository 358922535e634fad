/* CCM, as in NIST SP 800-38C. */

#include "sm4_internal.h"

/* Longer associated data would need a longer encoding of its length. */
#define MAX_AAD_BYTES 0xfeffU

typedef struct {
  sm4_block mac;
  sm4_block pad;
} ccm_state;

/* Writes flags, nonce and `number`. Returns what of `number` did not fit. */
static size_t format(sm4_block* block, const sm4_aead* aead, size_t number) {
  uint8_t* byte = block->bytes + SM4_BLOCK_BYTES;
  const uint8_t* nonce = aead->nonce + aead->nonce_len;
  const uint8_t nonce_len = (uint8_t)aead->nonce_len;
  for (uint8_t i = 15; i > nonce_len; --i) {
    *--byte = (uint8_t)number;
    number >>= 8;
  }
  for (uint8_t i = nonce_len; i > 0; --i) *--byte = *--nonce;
  *--byte = (uint8_t)(14 - nonce_len);
  return number;
}

/* XORs the start of the key stream's block `index` into `data`. */
SM4_INLINE void add_pad(ccm_state* ccm, const sm4_key* key,
                        const sm4_aead* aead, size_t index, uint8_t* data,
                        uint8_t len) {
  format(&ccm->pad, aead, index);
  sm4_encrypt_block(key, &ccm->pad, &ccm->pad);
  sm4_xor(data, ccm->pad.bytes, len);
}

/* Checks the lengths, then takes the first block and the aad into `mac`. */
SM4_INLINE bool start_mac(const sm4_key* key, const sm4_aead* aead, size_t len,
                          sm4_block* mac) {
  if (aead->nonce_len < 7 || aead->nonce_len > 13 || aead->tag_len < 4 ||
      aead->tag_len > 16 || aead->tag_len % 2 != 0 ||
      aead->aad_len > MAX_AAD_BYTES || format(mac, aead, len) != 0) {
    return false;
  }
  mac->bytes[0] |= (uint8_t)(((uint8_t)aead->tag_len - 2) << 2);
  if (aead->aad_len > 0) {
    mac->bytes[0] |= 0x40;
    sm4_encrypt_block(key, mac, mac);
    mac->bytes[0] ^= (uint8_t)(aead->aad_len >> 8);
    mac->bytes[1] ^= (uint8_t)aead->aad_len;
    for (size_t i = 0; i < aead->aad_len; ++i) {
      const uint8_t at = (uint8_t)(i + 2) % SM4_BLOCK_BYTES;
      if (at == 0) sm4_encrypt_block(key, mac, mac);
      mac->bytes[at] ^= aead->aad[i];
    }
  }
  sm4_encrypt_block(key, mac, mac);
  return true;
}

sm4_status sm4_ccm_seal(const sm4_key* key, const sm4_aead* aead, uint8_t* data,
                        size_t len, uint8_t* tag) {
  ccm_state ccm;
  if (!start_mac(key, aead, len, &ccm.mac)) return SM4_ERR_LENGTH;
  for (size_t index = 1; len > 0; ++index) {
    const uint8_t step = sm4_up_to_a_block(len);
    sm4_xor(ccm.mac.bytes, data, step);
    sm4_encrypt_block(key, &ccm.mac, &ccm.mac);
    add_pad(&ccm, key, aead, index, data, step);
    data += step;
    len -= step;
  }
  add_pad(&ccm, key, aead, 0, ccm.mac.bytes, SM4_BLOCK_BYTES);
  sm4_copy(tag, ccm.mac.bytes, aead->tag_len);
  sm4_wipe(&ccm, sizeof ccm);
  return SM4_OK;
}

/* The MAC is of the plaintext, which the first pass forms only inside it. */
sm4_status sm4_ccm_open(const sm4_key* key, const sm4_aead* aead, uint8_t* data,
                        size_t len, const uint8_t* tag) {
  ccm_state ccm;
  if (!start_mac(key, aead, len, &ccm.mac)) return SM4_ERR_LENGTH;
  for (size_t done = 0, index = 1; done < len; ++index) {
    const uint8_t step = sm4_up_to_a_block(len - done);
    sm4_xor(ccm.mac.bytes, data + done, step);
    add_pad(&ccm, key, aead, index, ccm.mac.bytes, step);
    sm4_encrypt_block(key, &ccm.mac, &ccm.mac);
    done += step;
  }
  add_pad(&ccm, key, aead, 0, ccm.mac.bytes, SM4_BLOCK_BYTES);
  const bool genuine = sm4_equal(ccm.mac.bytes, tag, (uint8_t)aead->tag_len);
  for (size_t done = 0, index = 1; genuine && done < len; ++index) {
    const uint8_t step = sm4_up_to_a_block(len - done);
    add_pad(&ccm, key, aead, index, data + done, step);
    done += step;
  }
  sm4_wipe(&ccm, sizeof ccm);
  return genuine ? SM4_OK : SM4_ERR_AUTH;
}
