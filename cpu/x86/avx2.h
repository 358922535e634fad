// 256-bit vectors: AVX2, and VAES, VPCLMULQDQ and GFNI at that width.

#ifndef CPU_X86_AVX2_H_
#define CPU_X86_AVX2_H_

#include "cpu/simd/vector.h"
#include "cpu/x86/intrinsics.h"

namespace sm4::simd {
namespace {

struct Avx2 : BasicIsa<32> {
  static SM4_INLINE V RepeatLane(Lane lane) {
    return Ours(_mm256_broadcastsi128_si256(reinterpret_cast<__m128i>(lane)));
  }

  static SM4_INLINE V InFirstLane(Lane lane) {
    return Ours(_mm256_zextsi128_si256(reinterpret_cast<__m128i>(lane)));
  }

  static SM4_INLINE V Lookup(V table, V indices) {
    return Ours(_mm256_shuffle_epi8(Native(table), Native(indices)));
  }

  static SM4_INLINE V AesRound(V x, V key) {
#ifdef __VAES__
    return Ours(_mm256_aesenclast_epi128(Native(x), Native(key)));
#else
    // Every caller's key is the same in both lanes.
    const __m128i lane_key = _mm256_castsi256_si128(Native(key));
    return Ours(_mm256_set_m128i(
        _mm_aesenclast_si128(_mm256_extracti128_si256(Native(x), 1), lane_key),
        _mm_aesenclast_si128(_mm256_castsi256_si128(Native(x)), lane_key)));
#endif
  }

  template <int kHalves>
  static SM4_INLINE V Multiply(V a, V b) {
    return Ours(
        SM4_INTRINSIC(_mm256_clmulepi64_epi128)(Native(a), Native(b), kHalves));
  }

  template <uint64_t kFactor>
  static SM4_INLINE V MultiplyLowBy(V x) {
    return Multiply<0>(x, Ours(_mm256_set1_epi64x(kFactor)));
  }

  template <uint8_t kConstant>
  static SM4_INLINE V AffineMap(V x, V matrix) {
    return Ours(SM4_INTRINSIC(_mm256_gf2p8affine_epi64_epi8)(
        Native(x), Native(matrix), kConstant));
  }

  template <uint8_t kConstant>
  static SM4_INLINE V AffineMapOfInverse(V x, V matrix) {
    return Ours(SM4_INTRINSIC(_mm256_gf2p8affineinv_epi64_epi8)(
        Native(x), Native(matrix), kConstant));
  }

 private:
  static SM4_INLINE __m256i Native(V x) { return reinterpret_cast<__m256i>(x); }
  static SM4_INLINE V Ours(__m256i x) { return reinterpret_cast<V>(x); }
};

}  // namespace
}  // namespace sm4::simd

#endif  // CPU_X86_AVX2_H_
