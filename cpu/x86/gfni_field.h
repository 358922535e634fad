// Inversion in GF(2^8) by GFNI, after Guo. One instruction inverts each byte
// and applies an affine map. cpu/simd/aes_field.h describes the interface.

#ifndef CPU_X86_GFNI_FIELD_H_
#define CPU_X86_GFNI_FIELD_H_

#include "cpu/simd/algebra.h"
#include "cpu/simd/vector.h"

namespace sm4::simd {
namespace {

template <typename Isa>
struct GfniField : Isa {
  using V = typename Isa::V;

  template <Affine kMap>
  static SM4_INLINE V Map(V x) {
    return Isa::template AffineMap<kMap.constant>(x, Matrix<kMap>());
  }

  static SM4_INLINE V Invert(V x) { return x; }

  template <Affine kMap>
  static SM4_INLINE V Then(V x) {
    return Isa::template AffineMapOfInverse<kMap.constant>(x, Matrix<kMap>());
  }

  // Masked rounds. The addend is the spare operand of a three-way XOR, and
  // reaches every byte of the word but its own.
  static SM4_INLINE V Addend(V change) {
    return Map<kIntoBasis>(RotateLeft<8>(change) ^ RotateLeft<16>(change) ^
                           RotateLeft<24>(change));
  }

  static constexpr bool kBeginsWithInput = true;
  static SM4_INLINE V Begin(V x, V /*addend*/) { return x; }

  static SM4_INLINE void Finish(V begun, V& part0, V& part3) {
    part0 = Then<LayerPart(Layer::kCipher, 0)>(begun);
    part3 = Then<LayerPart(Layer::kCipher, 3)>(begun);
  }

  static SM4_INLINE V Combine(V a, V b, V addend) {
    return Isa::Xor3(a, b, addend);
  }

 private:
  // Byte 7 - i of a GFNI matrix is the row that gives output bit i.
  template <Affine kMap>
  static SM4_INLINE V Matrix() {
    return Constant<V, uint8_t, [](size_t i) {
      unsigned row = 0;
      for (int bit = 0; bit < 8; ++bit) {
        row |= (kMap.columns[bit] >> (7 - i % 8) & 1) << bit;
      }
      return row;
    }>();
  }
};

}  // namespace
}  // namespace sm4::simd

#endif  // CPU_X86_GFNI_FIELD_H_
