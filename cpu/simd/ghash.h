// GHASH over a carry-less multiplier.
//
// A field element is a block with its bytes reversed. A product of two such
// comes out one bit short, so H is stored doubled, which corrects for that in
// advance. Up to 64 blocks, each times its power of H, share one reduction.
//
// Isa::Multiply<halves>(a, b) multiplies one 64-bit half of each lane of `a` by
// one of `b`. The low and high digit of `halves` pick them, as for PCLMULQDQ.
// Isa::MultiplyLowBy<constant>(a) multiplies the low half by a public constant.

#ifndef CPU_SIMD_GHASH_H_
#define CPU_SIMD_GHASH_H_

#include "cpu/kernel.h"
#include "cpu/simd/vector.h"

namespace sm4::simd {
namespace {

// The upper half of GHASH's modulus, bit-reflected and doubled.
inline constexpr uint64_t kGhashModulus = 0xc200'0000'0000'0000;

template <typename Isa>
class Ghash {
 public:
  using V = typename Isa::V;

  // A sum of 256-bit products in each lane, by Karatsuba's method: `mixed`
  // adds up the products of the factors' folded halves.
  struct Sum {
    V low;
    V mixed;
    V high;
  };

  // A hash so far is kept in the first lane, with zeros in the others.
  static SM4_INLINE V Import(const Block& hash) {
    return Isa::ReverseLaneBytes(Isa::InFirstLane(Load<Lane>(&hash)));
  }

  static SM4_INLINE void Export(V state, Block& hash) {
    Store(Isa::FirstLane(Isa::ReverseLaneBytes(state)), &hash);
  }

  static SM4_INLINE V Total(const Sum& sum) {
    return Isa::InFirstLane(Isa::SumOfLanes(
        Reduce(sum.low, Isa::Xor3(sum.mixed, sum.low, sum.high), sum.high)));
  }

  // In each lane, the sum of the halves of `a`, then that of `b`.
  static SM4_INLINE V Fold(V a, V b) {
    return Interleave<uint64_t, 0>(a, b) ^ Interleave<uint64_t, 1>(a, b);
  }

  static SM4_INLINE V FoldPowers(const Block* powers) {
    return Fold(Load<V>(powers), Load<V>(powers + kVectorBlocks));
  }

  // Adds two vectors of text, times the powers from `powers` on. It takes
  // `state` into the first block, and leaves zero there.
  static SM4_INLINE void Absorb(V first, V second, const Block* powers,
                                V folded_powers, V& state, Sum& sum) {
    const V x0 = Isa::ReverseLaneBytes(first) ^ state;
    const V x1 = Isa::ReverseLaneBytes(second);
    state = V{};
    const V y0 = Load<V>(powers);
    const V y1 = Load<V>(powers + kVectorBlocks);
    const V folded = Fold(x0, x1);
    sum.low = Isa::Xor3(sum.low, Isa::template Multiply<0x00>(x0, y0),
                        Isa::template Multiply<0x00>(x1, y1));
    sum.high = Isa::Xor3(sum.high, Isa::template Multiply<0x11>(x0, y0),
                         Isa::template Multiply<0x11>(x1, y1));
    sum.mixed = Isa::Xor3(sum.mixed,
                          Isa::template Multiply<0x00>(folded, folded_powers),
                          Isa::template Multiply<0x11>(folded, folded_powers));
  }

  static void MakeKey(const Block& h, size_t count, HashKey& key) {
    Block* const end = key.powers + kStrideBlocks;
    for (Block& zero : key.zeros) zero = {};

    // Each step doubles the known powers, first within a vector.
    V highest = Doubled(Isa::ReverseLaneBytes(Isa::RepeatLane(Load<Lane>(&h))));
    V lowest = highest;
    if constexpr (kVectorBlocks >= 2) DoubleWithin<1>(lowest, highest);
    if constexpr (kVectorBlocks >= 4) DoubleWithin<2>(lowest, highest);
    Store(lowest, end - kVectorBlocks);
    for (size_t known = kVectorBlocks; known < count; known *= 2) {
      for (size_t i = 0; i < known && known + i < count; i += kVectorBlocks) {
        Block* const from = end - i - kVectorBlocks;
        Store(Times(Load<V>(from), highest), from - known);
      }
      highest = Times(highest, highest);
    }
  }

  [[gnu::noinline]] static void HashBlocks(const HashKey& key,
                                           const uint8_t* in, size_t blocks,
                                           Block& hash) {
    V state = Import(hash);
    while (blocks > 0) {
      Sum sum = {};
      const size_t count = blocks < kStrideBlocks ? blocks : kStrideBlocks;
      const Block* powers = key.powers + kStrideBlocks - count;
      size_t i = 0;
      for (; i + 2 * kVectorBlocks <= count; i += 2 * kVectorBlocks) {
        Absorb(Load<V>(in + 16 * i), Load<V>(in + 16 * i + sizeof(V)),
               powers + i, FoldPowers(powers + i), state, sum);
      }
      if (const size_t left = count - i; left > 0) {
        const size_t first = left < kVectorBlocks ? left : kVectorBlocks;
        Absorb(Isa::LoadBlocks(in + 16 * i, first),
               Isa::LoadBlocks(in + 16 * (i + first), left - first), powers + i,
               FoldPowers(powers + i), state, sum);
      }
      state = Total(sum);
      in += 16 * count;
      blocks -= count;
    }
    Export(state, hash);
  }

  // Each lane is a chain of dependent products, so all lanes step together.
  static void HashRows(const Row& h, const Row* rows, size_t count,
                       Row& hashes) {
    constexpr size_t kVectors = kLanes / kVectorBlocks;
    const auto element = [](const Row& row, size_t i) SM4_INLINE_LAMBDA {
      return Isa::ReverseLaneBytes(Load<V>(&row.lanes[i * kVectorBlocks]));
    };
    V keys[kVectors];
    V states[kVectors] = {};
    for (size_t i = 0; i < kVectors; ++i) keys[i] = Doubled(element(h, i));
    for (size_t row = 0; row < count; ++row) {
      for (size_t i = 0; i < kVectors; ++i) {
        states[i] = Times(states[i] ^ element(rows[row], i), keys[i]);
      }
    }
    for (size_t i = 0; i < kVectors; ++i) {
      Store(Isa::ReverseLaneBytes(states[i]), &hashes.lanes[i * kVectorBlocks]);
    }
  }

 private:
  static constexpr size_t kVectorBlocks = sizeof(V) / 16;

  // Montgomery reduction, 64 bits at a time.
  static SM4_INLINE V Reduce(V low, V middle, V high) {
    const auto fold = [](V x, V into) SM4_INLINE_LAMBDA {
      return Isa::Xor3(into,
                       Shuffle<uint32_t, [](size_t i) { return i ^ 2; }>(x),
                       Isa::template MultiplyLowBy<kGhashModulus>(x));
    };
    return fold(fold(low, middle), high);
  }

  static SM4_INLINE V Times(V x, V y) {
    return Reduce(
        Isa::template Multiply<0x00>(x, y),
        // NOLINTNEXTLINE(misc-redundant-expression): the immediates differ.
        Isa::template Multiply<0x01>(x, y) ^ Isa::template Multiply<0x10>(x, y),
        Isa::template Multiply<0x11>(x, y));
  }

  static SM4_INLINE V Doubled(V x) {
    const V top_bits = reinterpret_cast<V>(As<int32_t>(x) >> 31);
    // Each word takes the top bit of the one below, and the lowest that of the
    // highest, which also decides whether the modulus is added.
    const V carries =
        Shuffle<uint32_t, [](size_t i) { return (i + 3) % 4; }>(top_bits) & 1;
    const V modulus =
        Constant<V, uint64_t, [](size_t i) { return i % 2 * kGhashModulus; }>();
    return (x << 1 | carries) ^ (top_bits & modulus);
  }

  // `lowest` repeats the kKnown lowest powers, and `highest` the top one.
  template <size_t kKnown>
  static SM4_INLINE void DoubleWithin(V& lowest, V& highest) {
    const V upper = Constant<V, uint32_t, [](size_t i) {
      return i / 4 / kKnown % 2 == 0 ? ~0u : 0u;
    }>();
    lowest = (Times(lowest, highest) & upper) | (lowest & ~upper);
    highest = Times(highest, highest);
  }
};

}  // namespace
}  // namespace sm4::simd

#endif  // CPU_SIMD_GHASH_H_
