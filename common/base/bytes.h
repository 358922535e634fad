// Views of bytes, and storage for secret ones.

#ifndef COMMON_BASE_BYTES_H_
#define COMMON_BASE_BYTES_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sm4/wipe.h"

namespace sm4d {

using Bytes = std::span<const uint8_t>;
using MutableBytes = std::span<uint8_t>;

inline Bytes AsBytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

inline MutableBytes AsMutableBytes(std::string& text) {
  return {reinterpret_cast<uint8_t*>(text.data()), text.size()};
}

inline std::string_view AsText(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Lower case. Constant-time, so it may be given a key.
inline void WriteHex(Bytes bytes, uint8_t* out) {
  for (const uint8_t byte : bytes) {
    for (const int digit : {byte >> 4, byte & 15}) {
      *out++ = '0' + digit + ((9 - digit) >> 8 & ('a' - '0' - 10));
    }
  }
}

inline std::string Hex(Bytes bytes) {
  std::string hex(2 * bytes.size(), '\0');
  WriteHex(bytes, AsMutableBytes(hex).data());
  return hex;
}

template <typename T>
struct WipingAllocator {
  using value_type = T;

  WipingAllocator() = default;
  template <typename Other>
  explicit WipingAllocator(const WipingAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) { return std::allocator<T>().allocate(count); }

  void deallocate(T* data, size_t count) {
    sm4::Wipe(data, count * sizeof(T));
    std::allocator<T>().deallocate(data, count);
  }

  bool operator==(const WipingAllocator&) const = default;
};

// Wiped whenever its memory is freed.
template <typename T>
using SecretVector = std::vector<T, WipingAllocator<T>>;
using SecretBytes = SecretVector<uint8_t>;

}  // namespace sm4d

#endif  // COMMON_BASE_BYTES_H_
