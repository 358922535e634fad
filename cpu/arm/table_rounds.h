// SM4 with the whole S-box in 16 registers, looked up by TBL and TBX. No memory
// address depends on the data.

#ifndef CPU_ARM_TABLE_ROUNDS_H_
#define CPU_ARM_TABLE_ROUNDS_H_

#include "cpu/arm/neon.h"
#include "cpu/simd/algebra.h"
#include "cpu/simd/make_kernel.h"

namespace sm4::simd {
namespace {

class SboxTable : Neon {
 public:
  SM4_INLINE SboxTable()
      : first_(vld1q_u8_x4(&kTable.bytes[0])),
        second_(vld1q_u8_x4(&kTable.bytes[64])),
        third_(vld1q_u8_x4(&kTable.bytes[128])),
        fourth_(vld1q_u8_x4(&kTable.bytes[192])) {}

  // An index outside a quarter leaves the byte as it is.
  SM4_INLINE V operator()(V x) const {
    uint8x16_t index = Bytes(x);
    uint8x16_t found = vqtbl4q_u8(first_, index);
    found = vqtbx4q_u8(found, second_, Next(index));
    found = vqtbx4q_u8(found, third_, Next(index));
    return Ours(vqtbx4q_u8(found, fourth_, Next(index)));
  }

 private:
  struct Table {
    uint8_t bytes[256];
  };
  static constexpr Table kTable = [] {
    Table table = {};
    for (unsigned x = 0; x < 256; ++x) table.bytes[x] = Sbox(x);
    return table;
  }();

  // Kept a chain, since three constants would take two more registers.
  static SM4_INLINE uint8x16_t Next(uint8x16_t& index) {
    index -= 64;
    asm("" : "+w"(index));
    return index;
  }

  uint8x16x4_t first_;
  uint8x16x4_t second_;
  uint8x16x4_t third_;
  uint8x16x4_t fourth_;
};

// The `Sboxes` of a PlainRound.
struct TableSboxes : Neon {
  static constexpr size_t kGroups = 4;
  static constexpr uint8_t kInputOffset = 0;

  template <size_t kCount>
  static SM4_INLINE void Substitute(V (&x)[kCount]) {
    const SboxTable sbox;
    SM4_UNROLL
    for (V& each : x) each = sbox(each);
  }
};

// Encrypts 4 * kGroups blocks of a stride, from block `first` on.
// Three groups fill the registers that the table leaves, as Kwon et al. have
// it. Four hide more of TBX's latency, and wait their turn in the L1 cache, as
// Guo has it.
template <size_t kGroups>
SM4_INLINE void CryptByTable(const uint32_t (&keys)[kRounds][4], size_t first,
                             const auto& source, const auto& between,
                             const auto& sink) {
  using V = Neon::V;
  V state[kGroups][4];
  SM4_UNROLL
  for (size_t g = 0; g < kGroups; ++g) {
    SM4_UNROLL
    for (size_t i = 0; i < 4; ++i) {
      state[g][i] = Neon::SwapWordBytes(source(first + 4 * g + i));
    }
    Transpose<uint32_t>(state[g]);
  }
  SM4_NO_UNROLL
  for (size_t i = 0; i < 4 * kGroups; i += 2) between(first + i);

  const SboxTable sbox;
  SM4_NO_UNROLL
  for (size_t round = 0; round < kRounds; round += 4) {
    SM4_UNROLL
    for (size_t r = 0; r < 4; ++r) {
      const V key = Load<V>(keys[round + r]);
      SM4_UNROLL
      for (V(&x)[4] : state) {
        const V s =
            sbox(x[(r + 1) % 4] ^ x[(r + 2) % 4] ^ key ^ x[(r + 3) % 4]);
        x[r] = AddLayer<Neon, Layer::kCipher>(s, x[r]);
      }
      if constexpr (kGroups > 3) KeepInMemory(state);
    }
  }

  SM4_UNROLL
  for (size_t g = 0; g < kGroups; ++g) {
    Transpose<uint32_t>(state[g]);
    SM4_UNROLL
    for (size_t i = 0; i < 4; ++i) {
      sink(first + 4 * g + i, Neon::ReverseLaneBytes(state[g][i]));
    }
  }
}

// A stride cipher. Blocks left over from the last kGroups go as one group.
template <size_t kGroups>
struct TableStrides {
  using Isa = Neon;
  using Counter = PlainCounter<TableStrides>;
  static constexpr size_t kStrides = 1;

  static void MakeKey(const RoundKeys& round_keys, StrideKey& key) {
    for (size_t i = 0; i < kRounds; ++i) {
      Store(RepeatWord<Lane>(round_keys.words[i]), key.words[i]);
    }
  }

  static SM4_INLINE void Crypt(const StrideKey& key, const auto& source,
                               const auto& between, const auto& sink) {
    size_t first = 0;
    SM4_NO_UNROLL
    for (; first + 4 * kGroups <= kStrideBlocks; first += 4 * kGroups) {
      CryptByTable<kGroups>(key.words, first, source, between, sink);
    }
    if (first < kStrideBlocks) {
      CryptByTable<1>(key.words, first, source, between, sink);
    }
  }
};

template <size_t kGroups>
consteval Kernel MakeTableKernel() {
  return MakeKernel<WordLanes<PlainRound<TableSboxes>>, TableStrides<kGroups>,
                    Neon>(4096);
}

}  // namespace
}  // namespace sm4::simd

#endif  // CPU_ARM_TABLE_ROUNDS_H_
