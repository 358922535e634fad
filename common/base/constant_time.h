// Choices that must not show in the time taken. A mask is all ones or all
// zeros.

#ifndef COMMON_BASE_CONSTANT_TIME_H_
#define COMMON_BASE_CONSTANT_TIME_H_

#include <cstdint>
#include <span>

#include "sm4/compare.h"

namespace sm4d {

using sm4::EqualInConstantTime;

// Both must be below 2^63.
inline uint64_t MaskIfLess(uint64_t a, uint64_t b) {
  uint64_t mask = static_cast<int64_t>(a - b) >> 63;
  asm("" : "+r"(mask));  // Or the compiler might branch on it.
  return mask;
}

inline uint64_t MaskIfZero(uint64_t x) {
  return MaskIfLess(x >> 1 | (x & 1), 1);
}

inline uint64_t Select(uint64_t mask, uint64_t if_set, uint64_t if_clear) {
  return (mask & if_set) | (~mask & if_clear);
}

// How many bytes of PKCS#7 padding end the block. Zero if that is bad.
inline size_t Pkcs7Bytes(std::span<const uint8_t, 16> block) {
  const uint64_t count = block.back();
  uint64_t wrong = MaskIfLess(block.size(), count);
  for (size_t i = 0; i < block.size(); ++i) {
    wrong |= MaskIfLess(i, count) & (block[block.size() - 1 - i] ^ count);
  }
  return MaskIfZero(wrong) & count;
}

}  // namespace sm4d

#endif  // COMMON_BASE_CONSTANT_TIME_H_
