// Puts a backend together from its parts.

#ifndef CPU_SIMD_MAKE_KERNEL_H_
#define CPU_SIMD_MAKE_KERNEL_H_

#include <type_traits>

#include "cpu/kernel.h"
#include "cpu/simd/bitsliced.h"
#include "cpu/simd/byte_sliced.h"
#include "cpu/simd/ghash.h"
#include "cpu/simd/sm3.h"
#include "cpu/simd/strides.h"
#include "cpu/simd/word_lanes.h"
#include "cpu/simd/word_rounds.h"
#include "cpu/simd/xts_tweaks.h"

namespace sm4::simd {
namespace {

// `Narrow` serves loose blocks and lanes, as WordLanes does. `Wide` is a stride
// cipher. `Multiplier` is the instruction set for GHASH. `Paired` is a faster
// stride cipher for two strides at once, and `Serial` a `Narrow` that has less
// latency.
template <typename Narrow, typename Wide, typename Multiplier,
          typename Paired = Wide, typename Serial = Narrow>
consteval Kernel MakeKernel(size_t stack_bytes) {
  using Hash = Ghash<Multiplier>;
  using Loops = Strides<Wide, Paired, Hash, Narrow>;
  return {
      .expand_key = Serial::ExpandKey,
      .crypt_blocks = Narrow::CryptBlocks,
      .chain_blocks = Serial::ChainBlocks,
      .make_stride_key = Wide::MakeKey,
      .crypt_strides = Loops::Crypt,
      .ctr_strides = Loops::Ctr,
      .gcm_strides = Loops::Gcm,
      .expand_lane_keys = Narrow::ExpandLaneKeys,
      .encrypt_rows = Narrow::EncryptRows,
      .make_hash_key = Hash::MakeKey,
      .hash_blocks = Hash::HashBlocks,
      .hash_rows = Hash::HashRows,
      .make_tweaks = XtsTweaks<typename Wide::Isa>::Make,
      .compress_sm3 = Sm3<typename Wide::Isa>::Compress,
      .stack_bytes = stack_bytes,
  };
}

template <typename Field, typename Multiplier, typename SerialField = Field>
consteval Kernel MakeFieldKernel() {
  // With 32 registers one batch stays in them. Two pay where vectors are
  // widest.
  using Wide = ByteSliced<Field, Field::kRegisters == 32 ? 1 : 2>;
  using Paired = std::conditional_t<sizeof(typename Field::V) == 64,
                                    ByteSliced<Field, 2>, Wide>;
  return MakeKernel<WordLanes<FieldRound<Field>>, Wide, Multiplier, Paired,
                    WordLanes<FieldRound<SerialField>>>(3072);
}

template <typename Isa, typename Multiplier>
consteval Kernel MakeBitslicedKernel() {
  return MakeKernel<WordLanes<PlainRound<CircuitSboxes<Isa>>>, Bitsliced<Isa>,
                    Multiplier>(6144);
}

}  // namespace
}  // namespace sm4::simd

#endif  // CPU_SIMD_MAKE_KERNEL_H_
