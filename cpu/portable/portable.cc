// Bitsliced SM4 for any CPU. The compiler maps its 128-bit vectors to whatever
// the architecture always has: SSE2, NEON or pairs of integers.

#include "cpu/kernels.h"
#include "cpu/portable/integer_multiplier.h"
#include "cpu/simd/make_kernel.h"

namespace sm4 {
namespace simd {
namespace {

// SSE2 cannot shuffle bytes at will, so these use what it can do.
struct Portable : BasicIsa<16> {
  template <size_t kCount>
  static SM4_INLINE V RotateBytes(V words) {
    return RotateLeft<8 * kCount>(words);
  }

  static SM4_INLINE V SwapWordBytes(V words) {
    const auto halves = As<uint16_t>(RotateLeft<16>(words));
    return reinterpret_cast<V>(halves << 8 | halves >> 8);
  }

  static SM4_INLINE V ReverseLaneBytes(V x) {
    return SwapWordBytes(Shuffle<uint32_t, [](size_t i) { return 3 - i; }>(x));
  }

  static SM4_INLINE V TransposeLaneBytes(V x) {
    return InterleaveHalves(InterleaveHalves(x));
  }

 private:
  static SM4_INLINE V InterleaveHalves(V x) {
    return Interleave<uint8_t, 0>(x, Interleave<uint64_t, 1>(x, x));
  }
};

}  // namespace
}  // namespace simd

constinit const Kernel kPortable =
    simd::MakeBitslicedKernel<simd::Portable,
                              simd::IntegerMultiplier<simd::Portable>>();

}  // namespace sm4
