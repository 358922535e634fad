// A key for HMAC-SM3.

#ifndef SM4_HMAC_KEY_H_
#define SM4_HMAC_KEY_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace sm4 {

inline constexpr size_t kHmacBytes = 32;

// Immutable, so threads may share one. Wiped when destroyed.
class HmacKey {
 public:
  using State = std::array<uint8_t, kHmacBytes>;

  // Of any size.
  explicit HmacKey(std::span<const uint8_t> bytes);
  HmacKey(const HmacKey&) = delete;
  HmacKey& operator=(const HmacKey&) = delete;
  ~HmacKey();

  // SM3's state after the key's block, in the inner hash and in the outer.
  const State& inner() const { return inner_; }
  const State& outer() const { return outer_; }

 private:
  State inner_ = {};
  State outer_ = {};
};

}  // namespace sm4

#endif  // SM4_HMAC_KEY_H_
