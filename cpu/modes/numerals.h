// FF1's arithmetic on strings of numerals, in constant time. Only public
// numbers meet the CPU's own division, whose time depends on its operands.

#ifndef CPU_MODES_NUMERALS_H_
#define CPU_MODES_NUMERALS_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "cpu/modes/blocks.h"

namespace sm4 {

// A limb holds at least two numerals.
inline constexpr size_t kMaxLimbs = kMaxFf1Numerals / 4;

// All ones if `x` is negative.
inline uint64_t SignMask(uint64_t x) {
  uint64_t mask = static_cast<int64_t>(x) >> 63;
  asm("" : "+r"(mask));  // Or the compiler might branch on it.
  return mask;
}

class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(uint32_t value)
      : value_(value), reciprocal_(UINT64_MAX / value) {}

  uint64_t value() const { return value_; }

  // Leaves the quotient, which must fit 32 bits, and returns the remainder.
  uint64_t Divide(uint64_t& x) const {
    // This is the quotient, or one less.
    const uint64_t estimate = __uint128_t{x} * reciprocal_ >> 64;
    const uint64_t over = x - estimate * value_ - value_;
    const uint64_t is_exact = SignMask(over);
    x = estimate + 1 + is_exact;
    return over + (value_ & is_exact);
  }

 private:
  uint64_t value_;
  uint64_t reciprocal_;
};

// The numbers that `length` numerals make, as limbs, the least significant
// first. Each limb holds as many numerals as fit 32 bits, and the last holds
// the rest. Binary numbers are words of 32 bits in the same order.
class Numerals {
 public:
  Numerals() = default;
  Numerals(uint32_t radix, size_t length)
      : radix_(radix), length_(length), each_(0) {
    uint64_t full = 1;
    for (; each_ < length && full * radix <= UINT32_MAX; ++each_) full *= radix;
    limbs_ = (length + each_ - 1) / each_;
    uint64_t last = 1;
    for (size_t i = (limbs_ - 1) * each_; i < length; ++i) last *= radix;
    full_ = Divisor(full);
    last_ = Divisor(last);
  }

  // How many bytes the largest of them takes.
  size_t LargestBytes() const {
    uint32_t limbs[kMaxLimbs];
    uint32_t words[kMaxLimbs];
    for (size_t i = 0; i < limbs_; ++i) limbs[i] = Base(i).value() - 1;
    size_t count = limbs_;
    ToBinary(limbs, words, count);
    while (words[count - 1] == 0) --count;
    return 4 * (count - 1) + (std::bit_width(words[count - 1]) + 7) / 8;
  }

  // Numerals have two bytes each, and the most significant comes first.
  void Parse(const uint8_t* numerals, uint32_t* limbs) const {
    for (size_t i = limbs_; i-- > 0;) {
      limbs[i] = 0;
      for (size_t left = CountIn(i); left > 0; --left, numerals += 2) {
        limbs[i] = limbs[i] * radix_.value() + Read<uint16_t>(numerals);
      }
    }
  }

  void Print(const uint32_t* limbs, uint8_t* numerals) const {
    numerals += 2 * length_;
    for (size_t i = 0; i < limbs_; ++i) {
      uint64_t rest = limbs[i];
      for (size_t left = CountIn(i); left > 0; --left) {
        Write<uint16_t>(radix_.Divide(rest), numerals -= 2);
      }
    }
  }

  // It must fit `count` words.
  void ToBinary(const uint32_t* limbs, uint32_t* words, size_t count) const {
    words[0] = limbs[limbs_ - 1];
    std::fill(words + 1, words + count, 0);
    for (size_t i = limbs_ - 1; i-- > 0;) {
      uint64_t carry = limbs[i];
      for (size_t w = 0; w < count; ++w) {
        carry += words[w] * full_.value();
        words[w] = carry;
        carry >>= 32;
      }
    }
  }

  // Adds a binary number, which it uses up, or subtracts it. The result wraps.
  void Add(uint32_t* words, size_t count, bool subtracts,
           uint32_t* limbs) const {
    uint64_t carry = 0;
    for (size_t i = 0; i < limbs_; ++i) {
      const Divisor& base = Base(i);
      uint64_t digit = 0;
      for (size_t w = count; w-- > 0;) {
        uint64_t part = digit << 32 | words[w];
        digit = base.Divide(part);
        words[w] = part;
      }
      const uint64_t low = subtracts ? limbs[i] - digit - carry
                                     : limbs[i] + digit + carry - base.value();
      const uint64_t is_negative = SignMask(low);
      limbs[i] = low + (base.value() & is_negative);
      carry = (subtracts ? is_negative : ~is_negative) & 1;
    }
  }

 private:
  const Divisor& Base(size_t limb) const {
    return limb + 1 < limbs_ ? full_ : last_;
  }
  size_t CountIn(size_t limb) const {
    return std::min(each_, length_ - limb * each_);
  }

  Divisor radix_;
  size_t length_;
  size_t each_;
  size_t limbs_;
  Divisor full_;
  Divisor last_;
};

}  // namespace sm4

#endif  // CPU_MODES_NUMERALS_H_
