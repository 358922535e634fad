// XTS's tweaks, each the one before times x in GF(2^128), in constant time.

#ifndef CUDA_KERNELS_XTS_TWEAK_CUH_
#define CUDA_KERNELS_XTS_TWEAK_CUH_

#include "cuda/kernels/block_batch.h"
#include "cuda/kernels/gf128.cuh"

namespace sm4::gpu {

// Word i holds the terms from x^(32 i) up. By IEEE 1619 they start at its
// lowest bit, and by GB/T 17964, as in GHASH, at its highest.
template <BlockMode kMode>
struct XtsTweak {
  static constexpr bool kGb = kMode == BlockMode::kXtsGb;

  // Between a block as it lies in memory and a tweak, either way.
  static __device__ __forceinline__ uint4 Convert(const uint4& x) {
    if (!kGb) return x;
    return {SwapBytes(x.x), SwapBytes(x.y), SwapBytes(x.z), SwapBytes(x.w)};
  }

  // For fewer than 32 blocks.
  static __device__ __forceinline__ uint4 AfterBlocks(const uint4& t,
                                                      uint32_t blocks) {
    return Reduce({Raise(0, t.x, blocks), Raise(t.x, t.y, blocks),
                   Raise(t.y, t.z, blocks), Raise(t.z, t.w, blocks)},
                  Raise(t.w, 0, blocks));
  }

  // `rows` is public. A sector has too few to need a multiplication.
  static __device__ __forceinline__ uint4 AfterRows(uint4 t, uint32_t rows) {
    if (rows >= kTileRows) t = AfterTiles(t, rows / kTileRows);
    SM4_GPU_NO_UNROLL
    for (uint32_t i = rows % kTileRows; i > 0; --i) t = AfterRow(t);
    return t;
  }

 private:
  // `word` times x^bits, with what rises into it from the word below.
  static __device__ __forceinline__ uint32_t Raise(uint32_t below,
                                                   uint32_t word,
                                                   uint32_t bits) {
    return kGb ? __funnelshift_r(word, below, bits)
               : __funnelshift_l(below, word, bits);
  }

  // Adds `fifth` times x^128, which is 1 + x + x^2 + x^7.
  static __device__ __forceinline__ uint4 Reduce(uint4 t, uint32_t fifth) {
    t.x ^= fifth ^ Raise(0, fifth, 1) ^ Raise(0, fifth, 2) ^ Raise(0, fifth, 7);
    t.y ^= Raise(fifth, 0, 1) ^ Raise(fifth, 0, 2) ^ Raise(fifth, 0, 7);
    return t;
  }

  static __device__ __forceinline__ uint4 AfterRow(const uint4& t) {
    return Reduce({0, t.x, t.y, t.z}, t.w);
  }

  // Between a tweak's order of bits and GHASH's, either way.
  static __device__ __forceinline__ uint32_t Turn(uint32_t word) {
    return kGb ? word : __brev(word);
  }

  static __device__ __forceinline__ uint4 AfterTiles(const uint4& t,
                                                     uint32_t tiles) {
    // x^1024 = (x^128)^8 = 1 + x^8 + x^16 + x^56.
    const Words tile_step = ToHashKey({0x80808000, 0x00000080, 0, 0});
    const Words product = TimesPower(
        {Turn(t.x), Turn(t.y), Turn(t.z), Turn(t.w)}, tile_step, tiles);
    return {Turn(product.w[0]), Turn(product.w[1]), Turn(product.w[2]),
            Turn(product.w[3])};
  }
};

}  // namespace sm4::gpu

#endif  // CUDA_KERNELS_XTS_TWEAK_CUH_
