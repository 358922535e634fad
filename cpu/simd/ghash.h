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

  // A sum of 256-bit products in each lane.
  struct Sum {
    V low;
    V middle;
    V high;
  };

  static SM4_INLINE Lane Import(const Block& hash) {
    return Isa::FirstLane(
        Isa::ReverseLaneBytes(Isa::RepeatLane(Load<Lane>(&hash))));
  }

  static SM4_INLINE void Export(Lane state, Block& hash) {
    Store(Isa::FirstLane(Isa::ReverseLaneBytes(Isa::RepeatLane(state))), &hash);
  }

  // Carries `state` over as many blocks as there are powers from `powers` on.
  static SM4_INLINE Sum Start(Lane state, const Block* powers) {
    return Product(Isa::InFirstLane(state), Load<V>(powers));
  }

  static SM4_INLINE void Absorb(V text, const Block* powers, Sum& sum) {
    const V x = Isa::ReverseLaneBytes(text);
    const V y = Load<V>(powers);
    sum.low ^= Isa::template Multiply<0x00>(x, y);
    sum.middle = Isa::Xor3(sum.middle, Isa::template Multiply<0x01>(x, y),
                           Isa::template Multiply<0x10>(x, y));
    sum.high ^= Isa::template Multiply<0x11>(x, y);
  }

  static SM4_INLINE Lane Total(const Sum& sum) {
    return Isa::SumOfLanes(Reduce(sum));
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
    Lane state = Import(hash);
    while (blocks > 0) {
      const size_t count = blocks < kStrideBlocks ? blocks : kStrideBlocks;
      const Block* powers = key.powers + kStrideBlocks - count;
      Sum sum = Start(state, powers);
      size_t i = 0;
      for (; i + kVectorBlocks <= count; i += kVectorBlocks) {
        Absorb(Load<V>(in + 16 * i), powers + i, sum);
      }
      if (i < count) {
        Absorb(Isa::LoadBlocks(in + 16 * i, count - i), powers + i, sum);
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

  static SM4_INLINE Sum Product(V x, V y) {
    const V cross = Isa::template Multiply<0x01>(x, y);
    return {Isa::template Multiply<0x00>(x, y),
            cross ^ Isa::template Multiply<0x10>(x, y),
            Isa::template Multiply<0x11>(x, y)};
  }

  // Montgomery reduction, 64 bits at a time.
  static SM4_INLINE V Reduce(const Sum& sum) {
    const auto fold = [](V x, V into) SM4_INLINE_LAMBDA {
      return Isa::Xor3(into,
                       Shuffle<uint32_t, [](size_t i) { return i ^ 2; }>(x),
                       Isa::template MultiplyLowBy<kGhashModulus>(x));
    };
    return fold(fold(sum.low, sum.middle), sum.high);
  }

  static SM4_INLINE V Times(V x, V y) { return Reduce(Product(x, y)); }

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
