// 128-bit vectors: SSSE3, AES-NI and PCLMULQDQ.

#ifndef CPU_X86_SSE_H_
#define CPU_X86_SSE_H_

#include "cpu/simd/vector.h"
#include "cpu/x86/intrinsics.h"

namespace sm4::simd {
namespace {

struct Sse : BasicIsa<16> {
  static SM4_INLINE V Lookup(V table, V indices) {
    return Ours(_mm_shuffle_epi8(Native(table), Native(indices)));
  }

  static SM4_INLINE V AesRound(V x, V key) {
    return Ours(_mm_aesenclast_si128(Native(x), Native(key)));
  }

  template <int kHalves>
  static SM4_INLINE V Multiply(V a, V b) {
    return Ours(_mm_clmulepi64_si128(Native(a), Native(b), kHalves));
  }

  template <uint64_t kFactor>
  static SM4_INLINE V MultiplyLowBy(V x) {
    return Multiply<0>(x, Ours(_mm_set1_epi64x(kFactor)));
  }

 private:
  static SM4_INLINE __m128i Native(V x) { return reinterpret_cast<__m128i>(x); }
  static SM4_INLINE V Ours(__m128i x) { return reinterpret_cast<V>(x); }
};

}  // namespace
}  // namespace sm4::simd

#endif  // CPU_X86_SSE_H_
