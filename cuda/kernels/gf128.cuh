// GHASH's multiplication in constant time, by integer multiplies.
//
// Read as one big-endian number, a block has GHASH's bits in reverse. As RFC
// 8452 shows, the product is then a Montgomery product modulo x^128 + x^127 +
// x^126 + x^121 + 1, if one factor was first multiplied by x. Hash keys and
// their powers are kept in that form.

#ifndef CUDA_KERNELS_GF128_CUH_
#define CUDA_KERNELS_GF128_CUH_

#include "cuda/kernels/words.cuh"

namespace sm4::gpu {

__device__ __forceinline__ Words ToHashKey(const Words& h) {
  const uint32_t overflow = SpreadBit(h.w[0], 31);
  return {__funnelshift_l(h.w[1], h.w[0], 1) ^ (overflow & 0xc2000000),
          __funnelshift_l(h.w[2], h.w[1], 1),
          __funnelshift_l(h.w[3], h.w[2], 1), h.w[3] << 1 | (overflow & 1)};
}

// A factor, split up as Karatsuba's method and the multiplies want it. Words
// count from the least significant here.
class Factor {
 public:
  __device__ __forceinline__ explicit Factor(const Words& x) {
    const uint32_t halves[3][2] = {
        {x.w[3], x.w[2]}, {x.w[1], x.w[0]}, {x.w[3] ^ x.w[1], x.w[2] ^ x.w[0]}};
    SM4_GPU_UNROLL
    for (uint32_t i = 0; i < 3; ++i) {
      SM4_GPU_UNROLL
      for (uint32_t bit = 0; bit < 4; ++bit) {
        const uint32_t mask = 0x11111111u << bit;
        parts_[i][0][bit] = halves[i][0] & mask;
        parts_[i][1][bit] = halves[i][1] & mask;
        parts_[i][2][bit] = (halves[i][0] ^ halves[i][1]) & mask;
      }
    }
  }

  __device__ __forceinline__ Words Times(const Words& x) const {
    const Factor other(x);
    uint32_t products[3][4];
    SM4_GPU_UNROLL
    for (uint32_t i = 0; i < 3; ++i) {
      uint32_t small[3][2];
      SM4_GPU_UNROLL
      for (uint32_t j = 0; j < 3; ++j) {
        Multiply32(other.parts_[i][j], parts_[i][j], small[j]);
      }
      Combine<1>(small, products[i]);
    }
    uint32_t z[8];
    Combine<2>(products, z);
    SM4_GPU_UNROLL
    for (uint32_t i = 0; i < 4; ++i) {
      z[i + 3] ^= z[i] << 31 ^ z[i] << 30 ^ z[i] << 25;
      z[i + 4] ^= z[i] ^ z[i] >> 1 ^ z[i] >> 2 ^ z[i] >> 7;
    }
    return {z[7], z[6], z[5], z[4]};
  }

 private:
  // Every fourth bit of a word, from each of the four starts.
  using Sparse = uint32_t[4];

  // In a product of two sparse words each sum has four bits to itself, and is
  // at most 8. Two products whose peaks lie apart add up to at most 15, so the
  // multiplier's free addition can join those.
  static __device__ __forceinline__ void Multiply32(const Sparse& a,
                                                    const Sparse& b,
                                                    uint32_t (&product)[2]) {
    const auto times = [&](int i, int j, uint64_t plus = 0) {
      return Multiply(a[i], b[j]) + plus;
    };
    const uint64_t bit0[] = {times(0, 0, times(1, 3)), times(2, 2),
                             times(3, 1)};
    const uint64_t bit1[] = {times(0, 1, times(2, 3)),
                             times(1, 0, times(3, 2))};
    const uint64_t bit2[] = {times(0, 2, times(3, 3)), times(1, 1),
                             times(2, 0)};
    const uint64_t bit3[] = {times(0, 3), times(1, 2), times(2, 1),
                             times(3, 0)};
    SM4_GPU_UNROLL
    for (uint32_t i = 0; i < 2; ++i) {
      const auto half = [i](uint64_t x) -> uint32_t { return x >> 32 * i; };
      const auto sum3 = [&](const uint64_t* x) {
        return Xor3(half(x[0]), half(x[1]), half(x[2]));
      };
      const uint32_t even = Select(0x33333333, sum3(bit0), sum3(bit2));
      const uint32_t odd = Select(0x33333333, half(bit1[0]) ^ half(bit1[1]),
                                  sum3(bit3) ^ half(bit3[3]));
      product[i] = Select(0x55555555, even, odd);
    }
  }

  // From the products of the low halves, the high halves and their sums.
  template <uint32_t kHalf>
  static __device__ __forceinline__ void Combine(
      const uint32_t (&products)[3][2 * kHalf], uint32_t (&z)[4 * kHalf]) {
    const auto& [low, high, sums] = products;
    SM4_GPU_UNROLL
    for (uint32_t i = 0; i < kHalf; ++i) {
      const uint32_t shared = low[kHalf + i] ^ high[i];
      z[i] = low[i];
      z[kHalf + i] = shared ^ low[i] ^ sums[i];
      z[2 * kHalf + i] = shared ^ high[kHalf + i] ^ sums[kHalf + i];
      z[3 * kHalf + i] = high[kHalf + i];
    }
  }

  Sparse parts_[3][3];
};

// x times power^exponent. The exponent is public.
__device__ __forceinline__ Words TimesPower(Words x, Words power,
                                            uint32_t exponent) {
  SM4_GPU_NO_UNROLL
  for (; exponent != 0; exponent /= 2) {
    const Factor factor(power);
    if (exponent % 2 != 0) x = factor.Times(x);
    power = factor.Times(power);
  }
  return x;
}

}  // namespace sm4::gpu

#endif  // CUDA_KERNELS_GF128_CUH_
