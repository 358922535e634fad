// SM4 on one block for each thread, in constant time.

#ifndef CUDA_KERNELS_LONE_BLOCK_CUH_
#define CUDA_KERNELS_LONE_BLOCK_CUH_

#include "cuda/kernels/sbox.cuh"
#include "cuda/kernels/words.cuh"

namespace sm4::gpu {

// Only the lowest bit of each byte of a plane counts.
__device__ inline Words EncryptBlock(Words x, const Schedule& schedule) {
  SM4_GPU_NO_UNROLL
  for (const uint32_t round_key : schedule.round_keys) {
    const uint32_t input = x.w[1] ^ x.w[2] ^ x.w[3] ^ round_key;
    uint32_t planes[8];
    SM4_GPU_UNROLL
    for (uint32_t i = 0; i < 8; ++i) planes[i] = input >> i;
    SubstitutePlanes(planes);
    uint32_t output = 0;
    SM4_GPU_UNROLL
    for (uint32_t i = 0; i < 8; ++i) output |= (planes[i] & 0x01010101) << i;
    x = {x.w[1], x.w[2], x.w[3], x.w[0] ^ Diffuse(output)};
  }
  return {x.w[3], x.w[2], x.w[1], x.w[0]};
}

}  // namespace sm4::gpu

#endif  // CUDA_KERNELS_LONE_BLOCK_CUH_
