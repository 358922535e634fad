/* CCM, as in NIST SP 800-38C. */

#include "sm4_internal.h"

/* Longer associated data would need a longer encoding of its length. */
#define MAX_AAD_BYTES 0xfeffU

/* Writes flags, nonce and `number`. Returns whether `number` fits. */
static bool format(sm4_block* block, const sm4_aead* aead, size_t number) {
  const uint8_t nonce_len = (uint8_t)aead->nonce_len;
  uint8_t* byte = block->bytes + SM4_BLOCK_BYTES;
  for (uint8_t i = nonce_len; i < 15; ++i) {
    *--byte = (uint8_t)number;
    number >>= 8;
  }
  block->bytes[0] = (uint8_t)(14 - nonce_len);
  sm4_copy(block->bytes + 1, aead->nonce, nonce_len);
  return number == 0;
}

/* XORs the start of the key stream's block `index` into `data`. */
static void add_pad(const sm4_key* key, const sm4_aead* aead, size_t index,
                    uint8_t* data, uint8_t len) {
  sm4_block pad;
  format(&pad, aead, index);
  sm4_encrypt_block(key, &pad, &pad);
  sm4_xor(data, pad.bytes, len);
  sm4_wipe(&pad, sizeof pad);
}

/* Checks the lengths, then takes the first block and the aad into `mac`. */
static bool start_mac(const sm4_key* key, const sm4_aead* aead, size_t len,
                      sm4_block* mac) {
  if (aead->nonce_len < 7 || aead->nonce_len > 13 || aead->tag_len < 4 ||
      aead->tag_len > 16 || aead->tag_len % 2 != 0 ||
      aead->aad_len > MAX_AAD_BYTES || !format(mac, aead, len)) {
    return false;
  }
  size_t left = aead->aad_len;
  mac->bytes[0] |= (uint8_t)((aead->tag_len - 2) << 2);
  if (left > 0) {
    mac->bytes[0] |= 0x40;
    sm4_encrypt_block(key, mac, mac);
    mac->bytes[0] ^= (uint8_t)(left >> 8);
    mac->bytes[1] ^= (uint8_t)left;
    const uint8_t* aad = aead->aad;
    for (uint8_t used = 2; left > 0; --left) {
      if (used == SM4_BLOCK_BYTES) {
        sm4_encrypt_block(key, mac, mac);
        used = 0;
      }
      mac->bytes[used++] ^= *aad++;
    }
  }
  sm4_encrypt_block(key, mac, mac);
  return true;
}

sm4_status sm4_ccm_seal(const sm4_key* key, const sm4_aead* aead, uint8_t* data,
                        size_t len, uint8_t* tag) {
  sm4_block mac;
  if (!start_mac(key, aead, len, &mac)) return SM4_ERR_LENGTH;
  for (size_t index = 1; len > 0; ++index) {
    const uint8_t step = sm4_up_to_a_block(len);
    sm4_xor(mac.bytes, data, step);
    sm4_encrypt_block(key, &mac, &mac);
    add_pad(key, aead, index, data, step);
    data += step;
    len -= step;
  }
  add_pad(key, aead, 0, mac.bytes, SM4_BLOCK_BYTES);
  sm4_copy(tag, mac.bytes, aead->tag_len);
  sm4_wipe(&mac, sizeof mac);
  return SM4_OK;
}

/* The MAC is of the plaintext, which the first pass forms only inside `mac`. */
sm4_status sm4_ccm_open(const sm4_key* key, const sm4_aead* aead, uint8_t* data,
                        size_t len, const uint8_t* tag) {
  sm4_block mac;
  if (!start_mac(key, aead, len, &mac)) return SM4_ERR_LENGTH;
  for (size_t done = 0, index = 1; done < len; ++index) {
    const uint8_t step = sm4_up_to_a_block(len - done);
    sm4_xor(mac.bytes, data + done, step);
    add_pad(key, aead, index, mac.bytes, step);
    sm4_encrypt_block(key, &mac, &mac);
    done += step;
  }
  add_pad(key, aead, 0, mac.bytes, SM4_BLOCK_BYTES);
  const bool genuine = sm4_equal(mac.bytes, tag, (uint8_t)aead->tag_len);
  sm4_wipe(&mac, sizeof mac);
  if (!genuine) return SM4_ERR_AUTH;

  for (size_t done = 0, index = 1; done < len; ++index) {
    const uint8_t step = sm4_up_to_a_block(len - done);
    add_pad(key, aead, index, data + done, step);
    done += step;
  }
  return SM4_OK;
}
