// Round functions on vectors of whole words, for cpu/simd/word_lanes.h. Each is
// an instruction set plus:
//   Enter(x), Leave(x)      into and out of the form that the state is kept in
//   EnterKey(k)             a round key, in the form that is added to the state
//   Mix<layer>(x, addend)   x[i] = layer(S(x[i])) + addend[i]
//   kGroups                 how many x[i] it takes to keep the CPU busy
//   kIsShort                whether a round fits among those of a stride

#ifndef CPU_SIMD_WORD_ROUNDS_H_
#define CPU_SIMD_WORD_ROUNDS_H_

#include "cpu/simd/algebra.h"
#include "cpu/simd/vector.h"

namespace sm4::simd {
namespace {

// For a `Field`. The layer's shifts fold into the maps after the inversion,
// which leaves only rotations by whole bytes.
template <typename Field>
struct FieldRound : Field {
  using V = typename Field::V;
  static constexpr size_t kGroups = 4;
  static constexpr bool kIsShort = true;

  static SM4_INLINE V Enter(V x) { return Field::template Map<kIntoBasis>(x); }
  static SM4_INLINE V Leave(V x) { return Field::template Map<kOutOfBasis>(x); }
  static SM4_INLINE V EnterKey(V key) {
    return Field::template Map<kBeforeInverse>(key);
  }

  template <Layer kLayer, size_t kCount>
  static SM4_INLINE void Mix(V (&x)[kCount], const V (&addend)[kCount]) {
    SM4_UNROLL
    for (size_t i = 0; i < kCount; ++i) {
      const auto inverse = Field::Invert(x[i]);
      V parts[4];
      parts[1] = Field::template Then<LayerPart(kLayer, 1)>(inverse);
      parts[0] = Field::template Then<LayerPart(kLayer, 0)>(inverse);
      if constexpr (kLayer == Layer::kCipher) {
        parts[2] = parts[1];
        parts[3] = parts[0] ^ parts[1];
      } else {
        parts[2] = Field::template Then<LayerPart(kLayer, 2)>(inverse);
        parts[3] = Field::template Then<LayerPart(kLayer, 3)>(inverse);
      }
      x[i] = Field::Xor3(Field::Xor3(addend[i], parts[0],
                                     Field::template RotateBytes<1>(parts[1])),
                         Field::template RotateBytes<2>(parts[2]),
                         Field::template RotateBytes<3>(parts[3]));
    }
  }
};

// addend + layer(s), in the standard basis.
template <typename Isa, Layer kLayer, typename V>
SM4_INLINE V AddLayer(V s, V addend) {
  if constexpr (kLayer == Layer::kCipher) {
    // s + rotl(s, 8) + rotl(s, 16) is s + rotl(pair, 16).
    const V pair = s ^ Isa::template RotateBytes<3>(s);
    return (addend ^ pair) ^
           Isa::template RotateBits<2>(s ^ Isa::template RotateBytes<2>(pair));
  } else {
    return (addend ^ s) ^ Isa::template RotateBits<13>(s) ^
           Isa::template RotateBits<23>(s);
  }
}

// For an `Sboxes`: an instruction set plus kGroups, and Substitute(x), which
// replaces each byte of each x[i] by S(byte + kInputOffset).
template <typename Sboxes>
struct PlainRound : Sboxes {
  using V = typename Sboxes::V;
  static constexpr bool kIsShort = false;

  static SM4_INLINE V Enter(V x) { return x; }
  static SM4_INLINE V Leave(V x) { return x; }
  static SM4_INLINE V EnterKey(V key) {
    return key ^ RepeatByte(Sboxes::kInputOffset);
  }

  template <Layer kLayer, size_t kCount>
  static SM4_INLINE void Mix(V (&x)[kCount], const V (&addend)[kCount]) {
    Sboxes::Substitute(x);
    SM4_UNROLL
    for (size_t i = 0; i < kCount; ++i) {
      x[i] = AddLayer<Sboxes, kLayer>(x[i], addend[i]);
    }
  }
};

}  // namespace
}  // namespace sm4::simd

#endif  // CPU_SIMD_WORD_ROUNDS_H_
