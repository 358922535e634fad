// Comparing secrets.

#ifndef SM4_COMPARE_H_
#define SM4_COMPARE_H_

#include <cstdint>
#include <cstring>
#include <span>

namespace sm4 {

// The time depends on the sizes alone. It is fast enough for bulk data, where a
// byte at a time would be slower than the cipher.
inline bool EqualInConstantTime(std::span<const uint8_t> a,
                                std::span<const uint8_t> b) {
  if (a.size() != b.size()) return false;
  using Words = uint64_t __attribute__((vector_size(16)));
  Words difference = {};
  const size_t whole = a.size() / sizeof(Words) * sizeof(Words);
  for (size_t at = 0; at < whole; at += sizeof(Words)) {
    Words both[2];
    std::memcpy(&both[0], &a[at], sizeof(Words));
    std::memcpy(&both[1], &b[at], sizeof(Words));
    difference |= both[0] ^ both[1];
  }
  uint64_t any = difference[0] | difference[1];
  for (size_t at = whole; at < a.size(); ++at) any |= a[at] ^ b[at];
  asm("" : "+r"(any));  // Or the compiler might stop at the first difference.
  return any == 0;
}

}  // namespace sm4

#endif  // SM4_COMPARE_H_
