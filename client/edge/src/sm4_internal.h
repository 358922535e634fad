/* What the SDK's files share. */

#ifndef SM4_INTERNAL_H_
#define SM4_INTERNAL_H_

#include "sm4_edge.h"

/* Goes upwards, so the two may overlap if `to` is not above `from`. */
void sm4_copy(uint8_t* to, const uint8_t* from, size_t len);
void sm4_xor(uint8_t* into, const uint8_t* from, uint8_t len);
/* Its time depends on `len` alone. */
bool sm4_equal(const uint8_t* a, const uint8_t* b, uint8_t len);

/* Both are big-endian, at any address. */
uint32_t sm4_load_word(const uint8_t* bytes);
void sm4_store_word(uint8_t* bytes, uint32_t word);

/* Adds one to the last `len` bytes of `counter`. */
void sm4_increment(sm4_block* counter, uint8_t len);

static inline uint8_t sm4_up_to_a_block(size_t len) {
  return len < SM4_BLOCK_BYTES ? (uint8_t)len : SM4_BLOCK_BYTES;
}

/* Wipes `device`, then fills in all but its `seal` from the image. */
sm4_status sm4_read_identity(sm4_device* device, const sm4_storage* storage);

/* Gives `device` a range of counters that storage already records as used. */
sm4_status sm4_reserve_counters(sm4_device* device);

#endif /* SM4_INTERNAL_H_ */
