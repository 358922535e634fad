// Inversion in GF(2^8) by the last round of AES, after Saarinen's sm4ni.
//
// A `Field`, this or cpu/x86/gfni_field.h, is an instruction set plus:
//   Map<f>(x)          f on each byte
//   Invert(x)          the inverse of each byte, in a private form
//   Then<f>(inverse)   f on each byte of that
// and what stands under "Masked rounds", for cpu/simd/byte_sliced.h.

#ifndef CPU_SIMD_AES_FIELD_H_
#define CPU_SIMD_AES_FIELD_H_

#include "cpu/simd/algebra.h"
#include "cpu/simd/vector.h"

namespace sm4::simd {
namespace {

// An affine map is two look-ups in a register, one for each half of a byte.
template <typename Isa>
struct AesField : Isa {
  using V = typename Isa::V;
  // The look-up tables leave too few of 16 registers for several groups.
  static constexpr bool kSweepsRows = Isa::kRegisters < 32;

  struct Nibbles {
    V low;
    V high;
  };

  template <Affine kMap>
  static SM4_INLINE V Map(V x) {
    return LookUp<kMap>(Split(x));
  }

  static SM4_INLINE Nibbles Invert(V x) { return Split(Substitute(x, V{})); }

  template <Affine kMap>
  static SM4_INLINE V Then(Nibbles inverse) {
    return LookUp<kMap * kAesAffine.Inverse()>(inverse);
  }

  // Masked rounds. The addend goes in through AES's round key, at no cost.

  // What Begin and Finish must be given for a round to add `change` to its
  // target word as well. `change` is in the standard basis.
  static SM4_INLINE V Addend(V change) {
    // The cipher's layer has order 32, and this is its 31st power.
    V x = change;
    [&]<int... kBits>(std::integer_sequence<int, kBits...>) SM4_INLINE_LAMBDA {
      ((x ^= RotateLeft<kBits>(change)), ...);
    }(std::integer_sequence<int, 2, 4, 8, 12, 14, 16, 18, 22, 24, 30>());
    return Map<(kAesAffine * kAfterInverse.Inverse()).Linear()>(x);
  }

  // Whether Begin does nothing.
  static constexpr bool kBeginsWithInput = false;

  // The slow start of an inversion.
  static SM4_INLINE V Begin(V x, V addend) { return Substitute(x, addend); }

  // Gives parts 0 and 3 of the cipher's layer.
  static SM4_INLINE void Finish(V begun, V& part0, V& part3) {
    const Nibbles inverse = Split(begun);
    part0 = Then<LayerPart(Layer::kCipher, 0)>(inverse);
    part3 = Then<LayerPart(Layer::kCipher, 3)>(inverse);
  }

  static SM4_INLINE V Combine(V a, V b, V /*addend*/) { return a ^ b; }

 private:
  // What AES's S-box applies after its inversion.
  static constexpr Affine kAesAffine = Circulant(0x1f).Plus(0x63);

  // AES's S-box on each byte, and `key` added. The shuffle cancels ShiftRows.
  static SM4_INLINE V Substitute(V x, V key) {
    return Isa::AesRound(
        Shuffle<uint8_t, [](size_t i) { return 13 * i % 16; }>(x), key);
  }

  static SM4_INLINE Nibbles Split(V x) {
    return {x & RepeatByte(0x0f), Isa::HighNibbles(x)};
  }

  template <Affine kMap>
  static SM4_INLINE V LookUp(Nibbles x) {
    const V low = Constant<V, uint8_t, [](size_t i) { return kMap(i % 16); }>();
    const V high = Constant<V, uint8_t, [](size_t i) {
      return kMap(i % 16 << 4) ^ kMap(0);
    }>();
    return Isa::Lookup(low, x.low) ^ Isa::Lookup(high, x.high);
  }
};

}  // namespace
}  // namespace sm4::simd

#endif  // CPU_SIMD_AES_FIELD_H_
