// Arithmetic on words and blocks.

#ifndef CUDA_KERNELS_WORDS_CUH_
#define CUDA_KERNELS_WORDS_CUH_

#include "cuda/kernels/batch.h"
#include "cuda/kernels/ptx.cuh"

namespace sm4::gpu {

__device__ __forceinline__ uint32_t Xor3(uint32_t a, uint32_t b, uint32_t c) {
  return Lop3<0x96>(a, b, c);
}

// The bits of `ones` where `mask` is set, and of `zeros` elsewhere.
__device__ __forceinline__ uint32_t Select(uint32_t mask, uint32_t ones,
                                           uint32_t zeros) {
  return Lop3<0xca>(mask, ones, zeros);
}

// All ones if that bit of `word` is set.
__device__ __forceinline__ uint32_t SpreadBit(uint32_t word, uint32_t bit) {
  return static_cast<int32_t>(word << (31 - bit)) >> 31;
}

__device__ __forceinline__ uint32_t RotateLeft(uint32_t x, uint32_t bits) {
  return __funnelshift_l(x, x, bits);
}

__device__ __forceinline__ uint32_t SwapBytes(uint32_t x) {
  return __byte_perm(x, 0, 0x0123);
}

// SM4's linear layer.
__device__ __forceinline__ uint32_t Diffuse(uint32_t x) {
  return x ^ RotateLeft(x, 2) ^ RotateLeft(x, 10) ^ RotateLeft(x, 18) ^
         RotateLeft(x, 24);
}

__device__ __forceinline__ Words operator^(const Words& a, const Words& b) {
  return {a.w[0] ^ b.w[0], a.w[1] ^ b.w[1], a.w[2] ^ b.w[2], a.w[3] ^ b.w[3]};
}

__device__ __forceinline__ uint4 Xor(const uint4& a, const uint4& b) {
  return {a.x ^ b.x, a.y ^ b.y, a.z ^ b.z, a.w ^ b.w};
}

// A uint4 is a block as it lies in memory.
__device__ __forceinline__ Words ToWords(const uint4& x) {
  return {SwapBytes(x.x), SwapBytes(x.y), SwapBytes(x.z), SwapBytes(x.w)};
}

__device__ __forceinline__ uint4 ToMemory(const Words& x) {
  return {SwapBytes(x.w[0]), SwapBytes(x.w[1]), SwapBytes(x.w[2]),
          SwapBytes(x.w[3])};
}

// CTR's counter has 128 bits, and GCM's wraps at 32.
__device__ __forceinline__ Words Advance(const Words& counter, uint32_t blocks,
                                         Mode mode) {
  uint64_t sum = uint64_t{counter.w[3]} + blocks;
  Words result = {0, 0, 0, static_cast<uint32_t>(sum)};
  if (mode != Mode::kCtr) sum = 0;
  SM4_GPU_UNROLL
  for (int i = 2; i >= 0; --i) {
    sum = (sum >> 32) + counter.w[i];
    result.w[i] = sum;
  }
  return result;
}

// A block with bytes[0] at place `from`, up to place `to`, and zeros around.
__device__ __forceinline__ uint4 LoadBytes(const uint8_t* bytes, uint32_t from,
                                           uint32_t to) {
  uint64_t low = 0;
  uint64_t high = 0;
  SM4_GPU_NO_UNROLL
  for (uint32_t i = from; i < to; ++i) {
    const uint64_t placed = uint64_t{*bytes++} << 8 * (i % 8);
    low |= i < 8 ? placed : 0;
    high |= i < 8 ? 0 : placed;
  }
  return {static_cast<uint32_t>(low), static_cast<uint32_t>(low >> 32),
          static_cast<uint32_t>(high), static_cast<uint32_t>(high >> 32)};
}

__device__ __forceinline__ void StoreBytes(const uint4& block, uint8_t* bytes,
                                           uint32_t from, uint32_t to) {
  SM4_GPU_NO_UNROLL
  for (uint32_t i = from; i < to; ++i) {
    *bytes++ = i < 8 ? __byte_perm(block.x, block.y, i)
                     : __byte_perm(block.z, block.w, i - 8);
  }
}

}  // namespace sm4::gpu

#endif  // CUDA_KERNELS_WORDS_CUH_
