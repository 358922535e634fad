#include "sm4_internal.h"

void sm4_wipe(void* bytes, size_t len) {
  volatile uint8_t* next = bytes;
  while (len-- > 0) *next++ = 0;
}

void sm4_copy(uint8_t* to, const uint8_t* from, size_t len) {
  while (len-- > 0) *to++ = *from++;
}

void sm4_xor(uint8_t* into, const uint8_t* from, uint8_t len) {
  while (len-- > 0) *into++ ^= *from++;
}

bool sm4_equal(const uint8_t* a, const uint8_t* b, uint8_t len) {
  uint8_t difference = 0;
  while (len-- > 0) difference |= *a++ ^ *b++;
  return difference == 0;
}

uint32_t sm4_load_word(const uint8_t* bytes) {
  uint32_t word = 0;
  for (uint8_t i = 0; i < 4; ++i) word = word << 8 | *bytes++;
  return word;
}

void sm4_store_word(uint8_t* bytes, uint32_t word) {
  bytes[0] = (uint8_t)(word >> 24);
  bytes[1] = (uint8_t)(word >> 16);
  bytes[2] = (uint8_t)(word >> 8);
  bytes[3] = (uint8_t)word;
}

/* GCM's counter can be secret, so the carry is never tested. */
void sm4_increment(uint8_t* end, uint8_t len) {
  unsigned carry = 1;
  while (len-- > 0) {
    carry += *--end;
    *end = (uint8_t)carry;
    carry >>= 8;
  }
}
