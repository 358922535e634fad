// SM4 with the same bit of many bytes in each vector, after Miao et al. It
// needs only AND, XOR and shuffles of words, and looks nothing up.

#ifndef CPU_SIMD_BITSLICED_H_
#define CPU_SIMD_BITSLICED_H_

#include "cpu/kernel.h"
#include "cpu/simd/algebra.h"
#include "cpu/simd/sbox_circuit.h"
#include "cpu/simd/strides.h"
#include "cpu/simd/vector.h"

namespace sm4::simd {
namespace {

// Transposes the square of bits that the same byte of each row forms.
template <typename V>
SM4_INLINE void TransposeBits(V (&rows)[8]) {
  SM4_UNROLL
  for (unsigned step = 0; step < 3; ++step) {
    const unsigned distance = 1 << step;
    const uint32_t mask = RepeatByte(0x0f3355 >> (8 * step));
    SM4_UNROLL
    for (size_t i = 0; i < 8; ++i) {
      if ((i & distance) != 0) continue;
      const V swapped = (rows[i] >> distance ^ rows[i + distance]) & mask;
      rows[i + distance] ^= swapped;
      rows[i] ^= swapped << distance;
    }
  }
}

// The `Sboxes` of a PlainRound: slices its input for each round.
template <typename Isa>
struct CircuitSboxes : Isa {
  using V = typename Isa::V;
  static constexpr size_t kGroups = 8;
  static constexpr uint8_t kInputOffset = kSboxInputOffset;

  template <size_t kCount>
  [[gnu::noinline]] static void Substitute(V (&x)[kCount]) {
    V planes[8] = {};
    if constexpr (kCount == 1) {
      // Only the lowest bit of each byte counts, so shifts are enough.
      SM4_UNROLL
      for (int i = 0; i < 8; ++i) planes[i] = x[0] >> i;
      SboxCircuit(planes);
      x[0] = RepeatWord<V>(RepeatByte(kSboxConstant));
      SM4_UNROLL
      for (int i = 0; i < 8; ++i) x[0] ^= (planes[i] & RepeatByte(1)) << i;
    } else {
      SM4_UNROLL
      for (size_t i = 0; i < kCount; ++i) planes[i] = x[i];
      TransposeBits(planes);
      SboxCircuit(planes);
      TransposeBits(planes);
      SM4_UNROLL
      for (size_t i = 0; i < kCount; ++i) {
        x[i] = planes[i] ^ RepeatByte(kSboxConstant);
      }
    }
  }
};

// A stride cipher. A state word is eight planes, one for each bit of a byte.
// Element j of each lane of a plane holds byte j, of 32 blocks, so one pass of
// the circuit does all four S-boxes and a stride fills the vectors.
template <typename InstructionSet>
class Bitsliced {
 public:
  using Isa = InstructionSet;
  using V = typename Isa::V;
  using Counter = PlainCounter<Bitsliced>;
  static constexpr size_t kStrides = 1;

  // The circuit leaves out the S-box's constants, and the round keys make up
  // for both. Without its output constant each word drifts by a fixed amount at
  // every update, and it has an even number of those.
  static void MakeKey(const RoundKeys& round_keys, StrideKey& key) {
    constexpr uint32_t kDrift =
        Diffuse(Layer::kCipher, RepeatByte(kSboxConstant));
    for (size_t i = 0; i < kRounds; ++i) {
      const size_t updates = (i + 1) / 4 + (i + 2) / 4 + (i + 3) / 4;
      const uint32_t word = round_keys.words[i] ^ updates % 2 * kDrift ^
                            RepeatByte(kSboxInputOffset);
      Store(RepeatWord<Lane>(word) << Lane{24, 16, 8, 0}, key.words[i]);
    }
  }

  static SM4_INLINE void Crypt(const StrideKey& key, const auto& source,
                               const auto& between, const auto& sink) {
    SM4_NO_UNROLL
    for (size_t pass = 0; pass < kStrideBytes / sizeof(State); ++pass) {
      const size_t first = 32 * pass;
      State state;
      SM4_NO_UNROLL
      for (size_t bit = 0; bit < 8; ++bit) {
        V rows[4];
        SM4_UNROLL
        for (size_t i = 0; i < 4; ++i) rows[i] = source(first + 4 * bit + i);
        Transpose<uint32_t>(rows);
        SM4_UNROLL
        for (size_t i = 0; i < 4; ++i) state[i][bit] = GroupBytes(rows[i]);
      }
      TransposeWords(state);

      SM4_NO_UNROLL
      for (size_t round = 0; round < kRounds; ++round) {
        Round(Isa::RepeatLane(Load<Lane>(key.words[round])),
              state[(round + 1) % 4], state[(round + 2) % 4],
              state[(round + 3) % 4], state[round % 4]);
        if (round % 2 == 0) between(first + round);
      }

      TransposeWords(state);
      SM4_NO_UNROLL
      for (size_t bit = 0; bit < 8; ++bit) {
        V rows[4];
        SM4_UNROLL
        for (size_t i = 0; i < 4; ++i) {
          rows[i] = UngroupBytes(state[3 - i][bit]);
        }
        Transpose<uint32_t>(rows);
        SM4_UNROLL
        for (size_t i = 0; i < 4; ++i) sink(first + 4 * bit + i, rows[i]);
      }
    }
  }

 private:
  using Word = V[8];
  using State = Word[4];

  // From four big-endian words to four elements that each hold one byte of all.
  static SM4_INLINE V GroupBytes(V x) {
    return Rotate<0, true>(Isa::TransposeLaneBytes(x));
  }

  static SM4_INLINE V UngroupBytes(V x) {
    return Isa::TransposeLaneBytes(Rotate<0, true>(x));
  }

  [[gnu::noinline]] static void TransposeWords(State& state) {
    SM4_NO_UNROLL
    for (Word& word : state) TransposeBits(word);
  }

  // Rotates the sliced words left by whole bytes, or reverses their bytes.
  template <size_t kBytes, bool kReverse = false>
  static SM4_INLINE V Rotate(V plane) {
    return Shuffle<uint32_t, [](size_t j) {
      return kReverse ? 3 - j : (j + 4 - kBytes) % 4;
    }>(plane);
  }

  // Element j of each lane of `key` has byte j of the round key at its top.
  static SM4_INLINE void Round(V key, const Word& x1, const Word& x2,
                               const Word& x3, Word& target) {
    Word s;
    SM4_UNROLL
    for (size_t i = 0; i < 8; ++i) {
      const size_t bit = 7 - i;
      const V key_plane = reinterpret_cast<V>(As<int32_t>(key) >> 31);
      key += key;
      s[bit] = (x1[bit] ^ x2[bit] ^ key_plane) ^ x3[bit];
    }
    SboxCircuit(s);

    // The layer is p + rotl(q, 2), with p = s + rotl(s, 24) and
    // q = s + rotl(s, 8) + rotl(s, 16) = s + rotl(p, 16).
    Word p;
    SM4_UNROLL
    for (size_t bit = 0; bit < 8; ++bit) p[bit] = s[bit] ^ Rotate<3>(s[bit]);
    SM4_UNROLL
    for (size_t bit = 0; bit < 8; ++bit) {
      const size_t from = (bit + 6) % 8;
      const V q = s[from] ^ Rotate<2>(p[from]);
      target[bit] ^= p[bit] ^ (bit < 2 ? Rotate<1>(q) : q);
    }
  }
};

}  // namespace
}  // namespace sm4::simd

#endif  // CPU_SIMD_BITSLICED_H_
