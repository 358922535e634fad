// Unsigned integers as the formats write them.

#ifndef COMMON_BASE_BIG_ENDIAN_H_
#define COMMON_BASE_BIG_ENDIAN_H_

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace sm4d {

template <std::unsigned_integral Number>
Number LoadBigEndian(const uint8_t* bytes) {
  Number number = 0;
#pragma GCC unroll 8
  for (size_t i = 0; i < sizeof(Number); ++i) {
    number = static_cast<Number>(number << 8 | bytes[i]);
  }
  return number;
}

// `out` is a string or a vector of bytes.
template <std::unsigned_integral Number>
void AppendBigEndian(Number number, auto& out) {
  for (size_t i = sizeof(Number); i-- > 0;) {
    out.push_back(static_cast<uint8_t>(number >> (8 * i)));
  }
}

}  // namespace sm4d

#endif  // COMMON_BASE_BIG_ENDIAN_H_
