// XTS's sequence of tweaks, each the one before times x in GF(2^128).
//
// IEEE 1619 reads a block as a little-endian number and shifts it left.
// GB/T 17964 reads it as a big-endian number and shifts it right.

#ifndef CPU_SIMD_XTS_TWEAKS_H_
#define CPU_SIMD_XTS_TWEAKS_H_

#include "cpu/kernel.h"
#include "cpu/simd/vector.h"

namespace sm4::simd {
namespace {

template <typename Isa>
class XtsTweaks {
 public:
  static void Make(XtsStandard standard, const Block& tweak, Block* tweaks) {
    if (standard == XtsStandard::kIeee) {
      MakeFor<XtsStandard::kIeee>(tweak, tweaks);
    } else {
      MakeFor<XtsStandard::kGb>(tweak, tweaks);
    }
  }

 private:
  using V = typename Isa::V;
  static constexpr size_t kVectorBlocks = sizeof(V) / 16;
  static constexpr size_t kChains = 8 / kVectorBlocks;

  // Eight tweaks come from bit shifts, and the rest from those, a byte a step.
  template <XtsStandard kStandard>
  static SM4_INLINE void MakeFor(const Block& tweak, Block* tweaks) {
    const V first = Number<kStandard>(Isa::RepeatLane(Load<Lane>(&tweak)));
    const V lanes = Constant<V, uint64_t, [](size_t i) { return i / 2; }>();
    V chains[kChains];
    SM4_UNROLL
    for (size_t i = 0; i < kChains; ++i) {
      chains[i] =
          ShiftBits<kStandard>(first, As<uint64_t>(lanes) + i * kVectorBlocks);
    }
    SM4_UNROLL
    for (size_t at = 0; at <= kStrideBlocks; at += 8) {
      SM4_UNROLL
      for (size_t i = 0; i < kChains; ++i) {
        Store(Number<kStandard>(chains[i]), &tweaks[at + i * kVectorBlocks]);
        chains[i] = ShiftByte<kStandard>(chains[i]);
      }
    }
  }

  // Between a block and its number.
  template <XtsStandard kStandard>
  static SM4_INLINE V Number(V x) {
    return kStandard == XtsStandard::kIeee ? x : Isa::ReverseLaneBytes(x);
  }

  // Multiplies each lane by its own power of x, from 0 to 7.
  template <XtsStandard kStandard>
  static SM4_INLINE V ShiftBits(V x, auto bits) {
    const auto halves = As<uint64_t>(x);
    const auto other =
        Shuffle<uint64_t, [](size_t i) { return i ^ 1; }>(halves);
    const auto low_half = As<uint64_t>(
        Constant<V, uint64_t, [](size_t i) { return i % 2 - 1; }>());
    if constexpr (kStandard == XtsStandard::kIeee) {
      const auto carries = other >> 1 >> (63 - bits);
      return reinterpret_cast<V>(halves << bits ^ carries ^
                                 IeeeTaps(carries & low_half));
    } else {
      const auto carries = other << 1 << (63 - bits);
      return reinterpret_cast<V>(halves >> bits ^ carries ^
                                 GbTaps(carries & ~low_half));
    }
  }

  template <XtsStandard kStandard>
  static SM4_INLINE V ShiftByte(V x) {
    if constexpr (kStandard == XtsStandard::kIeee) {
      const V rotated =
          Shuffle<uint8_t, [](size_t i) { return (i + 15) % 16; }>(x);
      const V wrapped = rotated & Isa::RepeatLane(Lane{0xff, 0, 0, 0});
      return rotated ^ IeeeTaps(wrapped);
    } else {
      const V rotated =
          Shuffle<uint8_t, [](size_t i) { return (i + 1) % 16; }>(x);
      const V wrapped = rotated & Isa::RepeatLane(Lane{0, 0, 0, 0xff000000});
      return rotated ^ GbTaps(wrapped);
    }
  }

  // x^128 = 1 + x + x^2 + x^7. These give all but the 1.
  static SM4_INLINE auto IeeeTaps(auto x) { return x << 1 ^ x << 2 ^ x << 7; }
  static SM4_INLINE auto GbTaps(auto x) { return x >> 1 ^ x >> 2 ^ x >> 7; }
};

}  // namespace
}  // namespace sm4::simd

#endif  // CPU_SIMD_XTS_TWEAKS_H_
