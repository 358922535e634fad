// The two special blocks of GCM (NIST SP 800-38D).

#ifndef CPU_MODES_GCM_BLOCKS_H_
#define CPU_MODES_GCM_BLOCKS_H_

#include "cpu/modes/blocks.h"

namespace sm4 {

// J0 for a 12-byte IV.
inline Block NonceCounter(const uint8_t* nonce) {
  const BlockVector halves = {Read<uint64_t>(nonce),
                              Read<uint32_t>(nonce + 8) | uint64_t{1} << 56};
  return Read<Block>(&halves);
}

// The last block that GHASH takes.
inline Block LengthsBlock(uint64_t aad_bytes, uint64_t text_bytes) {
  return BlockOf((__uint128_t{aad_bytes} << 64 | text_bytes) << 3);
}

}  // namespace sm4

#endif  // CPU_MODES_GCM_BLOCKS_H_
