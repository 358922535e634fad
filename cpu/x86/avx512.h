// 512-bit vectors: AVX-512, and VPCLMULQDQ and GFNI at that width.

#ifndef CPU_X86_AVX512_H_
#define CPU_X86_AVX512_H_

#include "cpu/simd/vector.h"
#include "cpu/x86/intrinsics.h"

namespace sm4::simd {
namespace {

struct Avx512 : BasicIsa<64> {
  static constexpr int kRegisters = 32;

  static SM4_INLINE V Xor3(V a, V b, V c) {
    return Ours(SM4_INTRINSIC(_mm512_ternarylogic_epi32)(Native(a), Native(b),
                                                         Native(c), 0x96));
  }

  template <size_t kCount>
  static SM4_INLINE V RotateBytes(V words) {
    return RotateLeft<8 * kCount>(words);
  }

  static SM4_INLINE V RepeatLane(Lane lane) {
    return Ours(
        SM4_INTRINSIC(_mm512_broadcast_i32x4)(reinterpret_cast<__m128i>(lane)));
  }

#ifdef SM4_EMULATE_X86
  // SIMDe has no masked loads and stores that leave other memory alone.
  static V LoadBlocks(const uint8_t* in, size_t blocks) {
    V x = {};
    if (blocks != 0) __builtin_memcpy(&x, in, 16 * blocks);
    return x;
  }

  static void StoreBlocks(V x, uint8_t* out, size_t blocks) {
    if (blocks != 0) __builtin_memcpy(out, &x, 16 * blocks);
  }
#else
  // A masked access cannot be forwarded from or to its neighbours in time, and
  // is very slow on an unmapped page, so only partial vectors use one.
  static SM4_INLINE V LoadBlocks(const uint8_t* in, size_t blocks) {
    if (blocks == 4) return Load<V>(in);
    if (blocks == 0) return V{};
    if (blocks == 1) return InFirstLane(Load<Lane>(in));
    return Ours(_mm512_maskz_loadu_epi64((1u << 2 * blocks) - 1, in));
  }

  static SM4_INLINE void StoreBlocks(V x, uint8_t* out, size_t blocks) {
    if (blocks == 4) {
      Store(x, out);
    } else if (blocks == 1) {
      Store(FirstLane(x), out);
    } else if (blocks != 0) {
      _mm512_mask_storeu_epi64(out, (1u << 2 * blocks) - 1, Native(x));
    }
  }

  static SM4_INLINE V InFirstLane(Lane lane) {
    return Ours(_mm512_zextsi128_si512(reinterpret_cast<__m128i>(lane)));
  }
#endif

  template <int kHalves>
  static SM4_INLINE V Multiply(V a, V b) {
    return Ours(
        SM4_INTRINSIC(_mm512_clmulepi64_epi128)(Native(a), Native(b), kHalves));
  }

  template <uint64_t kFactor>
  static SM4_INLINE V MultiplyLowBy(V x) {
    return Multiply<0>(x,
                       Constant<V, uint64_t, [](size_t) { return kFactor; }>());
  }

  template <uint8_t kConstant>
  static SM4_INLINE V AffineMap(V x, V matrix) {
    return Ours(SM4_INTRINSIC(_mm512_gf2p8affine_epi64_epi8)(
        Native(x), Native(matrix), kConstant));
  }

  template <uint8_t kConstant>
  static SM4_INLINE V AffineMapOfInverse(V x, V matrix) {
    return Ours(SM4_INTRINSIC(_mm512_gf2p8affineinv_epi64_epi8)(
        Native(x), Native(matrix), kConstant));
  }

 private:
  using Register = SM4_INTRINSIC(__m512i);

  static SM4_INLINE Register Native(V x) {
    return reinterpret_cast<Register>(x);
  }
  static SM4_INLINE V Ours(Register x) { return reinterpret_cast<V>(x); }
};

}  // namespace
}  // namespace sm4::simd

#endif  // CPU_X86_AVX512_H_
