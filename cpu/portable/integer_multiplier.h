// Carry-less multiplication from integer multiplication, with no table. It is
// constant-time wherever a 64-bit multiplication is, as on x86-64.

#ifndef CPU_PORTABLE_INTEGER_MULTIPLIER_H_
#define CPU_PORTABLE_INTEGER_MULTIPLIER_H_

#include "cpu/simd/vector.h"

namespace sm4::simd {
namespace {

template <typename Isa>
struct IntegerMultiplier : Isa {
  using V = typename Isa::V;

  template <int kHalves>
  static SM4_INLINE V Multiply(V a, V b) {
    return Vector(
        Product(As<uint64_t>(a)[kHalves & 1], As<uint64_t>(b)[kHalves >> 4]));
  }

  template <uint64_t kFactor>
  static SM4_INLINE V MultiplyLowBy(V x) {
    const Wide low = As<uint64_t>(x)[0];
    Wide product = 0;
    [&]<int... kBit>(std::integer_sequence<int, kBit...>) SM4_INLINE_LAMBDA {
      ((product ^= (kFactor >> kBit & 1) != 0 ? low << kBit : 0), ...);
    }(std::make_integer_sequence<int, 64>());
    return Vector(product);
  }

 private:
  using Wide = __uint128_t;

  static SM4_INLINE V Vector(Wide x) {
    return reinterpret_cast<V>(VectorOf<uint64_t, 16>::Type{
        static_cast<uint64_t>(x), static_cast<uint64_t>(x >> 64)});
  }

  // With only every fourth bit of each factor set, an integer product keeps
  // each column's sum in four bits of its own, the lowest being the carry-less
  // result. Sixteen terms would overflow those, so the top four bits of `a`,
  // which give each column one term, are multiplied apart.
  [[gnu::noinline]] static Wide Product(uint64_t a, uint64_t b) {
    constexpr uint64_t kComb = 0x1111'1111'1111'1111;
    constexpr uint64_t kTop = uint64_t{0xf} << 60;
    Wide product = 0;
    SM4_UNROLL
    for (int column = 0; column < 4; ++column) {
      Wide sums = 0;
      SM4_UNROLL
      for (int i = 0; i < 4; ++i) {
        sums ^=
            Wide{a & ~kTop & kComb << i} * (b & kComb << ((column - i) & 3));
      }
      product ^= sums & (Wide{kComb} << 64 | kComb) << column;
      product ^= Wide{a & kTop} * (b & kComb << column);
    }
    return product;
  }
};

}  // namespace
}  // namespace sm4::simd

#endif  // CPU_PORTABLE_INTEGER_MULTIPLIER_H_
