// 128-bit vectors on 64-bit Arm.

#ifndef CPU_ARM_NEON_H_
#define CPU_ARM_NEON_H_

#include <arm_neon.h>

#include "cpu/simd/vector.h"

namespace sm4::simd {
namespace {

// What every such CPU has.
struct Neon : BasicIsa<16> {
  static constexpr int kRegisters = 32;

  template <int kBits>
  static SM4_INLINE V RotateBits(V words) {
    return vsriq_n_u32(words << kBits, words, 32 - kBits);
  }

  static SM4_INLINE V HighNibbles(V x) { return Ours(Bytes(x) >> 4); }

  static SM4_INLINE V Lookup(V table, V indices) {
    return Ours(vqtbl1q_u8(Bytes(table), Bytes(indices)));
  }

  // From PMULL's 8-bit form. With a's even bytes put before its odd ones, their
  // products with one byte of b lie end to end, in a half of the vector each.
  template <int kHalves>
  static SM4_INLINE V Multiply(V a, V b) {
    const auto spread =
        vget_low_p8(reinterpret_cast<poly8x16_t>(Shuffle<uint8_t, [](size_t i) {
          return (kHalves & 1) * 8 + i % 4 * 2 + i / 4 % 2;
        }>(a)));
    uint64x2_t low = {};
    uint64x2_t high = {};
    [&]<int... kI>(std::integer_sequence<int, kI...>) SM4_INLINE_LAMBDA {
      (AddRow<kI>(spread, RepeatByteAt<(kHalves >> 4) * 8 + kI>(b), low, high),
       ...);
    }(std::make_integer_sequence<int, 8>());
    const uint8x16_t odd = Bytes(vzip2q_u64(low, high));
    return Ours(vzip1q_u64(low, high)) ^ Ours(vextq_u8(uint8x16_t{}, odd, 15));
  }

  template <uint64_t kFactor>
  static SM4_INLINE V MultiplyLowBy(V x) {
    return Multiply<0>(x, Ours(vdupq_n_u64(kFactor)));
  }

 protected:
  static SM4_INLINE uint8x16_t Bytes(auto x) {
    return reinterpret_cast<uint8x16_t>(x);
  }
  static SM4_INLINE V Ours(auto x) { return reinterpret_cast<V>(x); }

 private:
  // Clang's intrinsic is a macro, which a parameter pack cannot pass through.
  template <int kIndex>
  static SM4_INLINE poly8x8_t RepeatByteAt(V x) {
    return vdup_laneq_p8(reinterpret_cast<poly8x16_t>(x), kIndex);
  }

  template <int kRow>
  static SM4_INLINE void AddRow(poly8x8_t spread, poly8x8_t byte,
                                uint64x2_t& low, uint64x2_t& high) {
    const auto products = reinterpret_cast<uint64x2_t>(vmull_p8(spread, byte));
    low ^= products << (8 * kRow);
    if constexpr (kRow > 0) high ^= products >> (64 - 8 * kRow);
  }
};

#ifdef __ARM_FEATURE_AES

// With the AES instructions and PMULL's 64-bit form.
struct NeonCrypto : Neon {
  static constexpr bool kAesAddsKeyFirst = true;

  static SM4_INLINE V AesRound(V x, V key) {
    return Ours(vaeseq_u8(Bytes(x), Bytes(key)));
  }

  template <int kHalves>
  static SM4_INLINE V Multiply(V a, V b) {
    // The instruction takes both low halves or both high ones.
    if constexpr (kHalves == 0x01 || kHalves == 0x10) {
      b = Ours(vextq_u8(Bytes(b), Bytes(b), 8));
    }
    const auto x = reinterpret_cast<poly64x2_t>(a);
    const auto y = reinterpret_cast<poly64x2_t>(b);
    return Ours(vreinterpretq_u8_p128(
        (kHalves & 1) != 0
            ? vmull_high_p64(x, y)
            : vmull_p64(vgetq_lane_p64(x, 0), vgetq_lane_p64(y, 0))));
  }

  template <uint64_t kFactor>
  static SM4_INLINE V MultiplyLowBy(V x) {
    return Multiply<0>(x, Ours(vdupq_n_u64(kFactor)));
  }
};

#endif

}  // namespace
}  // namespace sm4::simd

#endif  // CPU_ARM_NEON_H_
