// Test data.

#ifndef TESTS_SUPPORT_BYTES_H_
#define TESTS_SUPPORT_BYTES_H_

#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sm4d::testing {

using Buffer = std::vector<uint8_t>;

inline Buffer FromHex(std::string_view hex) {
  Buffer bytes;
  for (size_t i = 0; i < hex.size(); i += 2) {
    bytes.push_back(std::stoi(std::string(hex.substr(i, 2)), nullptr, 16));
  }
  return bytes;
}

inline std::string ToHex(std::span<const uint8_t> bytes) {
  std::string hex;
  for (const uint8_t byte : bytes) {
    hex += "0123456789abcdef"[byte >> 4];
    hex += "0123456789abcdef"[byte & 15];
  }
  return hex;
}

// 00 01 02 ...
inline Buffer Sequence(size_t size) {
  Buffer bytes(size);
  std::iota(bytes.begin(), bytes.end(), 0);
  return bytes;
}

inline Buffer SeededBytes(size_t size, uint64_t seed) {
  Buffer bytes(size);
  uint64_t state = seed * 0x9e3779b97f4a7c15 + 1;
  for (uint8_t& byte : bytes) {
    state = state * 6364136223846793005 + 1442695040888963407;
    byte = state >> 56;
  }
  return bytes;
}

inline std::string SeededText(size_t size, uint64_t seed) {
  const Buffer bytes = SeededBytes(size, seed);
  return {bytes.begin(), bytes.end()};
}

}  // namespace sm4d::testing

#endif  // TESTS_SUPPORT_BYTES_H_
