// SM4 with each thread holding one bit of 32 blocks in each of 128 registers.
// It looks nothing up. Bit j of a register belongs to row j of a tile.

#ifndef CUDA_KERNELS_SLICED_CUH_
#define CUDA_KERNELS_SLICED_CUH_

#include "cuda/kernels/sbox.cuh"
#include "cuda/kernels/walk.cuh"
#include "cuda/kernels/words.cuh"

namespace sm4::gpu {

// Plane i holds bit i of one word of the state.
using Planes = uint32_t[32];

// A key as one warp keeps it, in shared memory.
//
// Word i of the state is held plus a constant c[i], chosen so that c[i + 1] +
// c[i + 2] + c[i + 3] is round key i. The key then enters where a word is
// updated, through a gate that has an input to spare.
struct alignas(16) SlicedKey {
  // Planes of c[i] + c[i + 4].
  Planes updates[32];
  // c[3]; the three before it are zero.
  uint32_t entry;
  // c[35] down to c[32], in memory's byte order.
  uint4 exit;
};

__device__ __forceinline__ void SliceKey(const Schedule& schedule,
                                         bool decrypts, SlicedKey& key) {
  const auto round_key = [&](uint32_t i) {
    return schedule.round_keys[decrypts ? 31 - i : i];
  };
  __syncwarp();  // Other lanes may still be reading the last key.
  uint32_t c[4] = {0, 0, 0, round_key(0)};
  if (LaneIndex() == 0) key.entry = c[3];
  SM4_GPU_UNROLL
  for (uint32_t i = 0; i < 32; ++i) {
    const uint32_t next =
        i < 31 ? round_key(i + 1) ^ c[(i + 2) % 4] ^ c[(i + 3) % 4] : 0;
    key.updates[i][LaneIndex()] = SpreadBit(c[i % 4] ^ next, LaneIndex());
    c[i % 4] = next;
  }
  if (LaneIndex() == 0) key.exit = ToMemory({c[3], c[2], c[1], c[0]});
  __syncwarp();
}

// For what one warp keeps in shared memory.
template <typename T>
__device__ __forceinline__ void WipeShared(T& secrets) {
  __syncwarp();
  auto* words = reinterpret_cast<volatile uint32_t*>(&secrets);
  for (uint32_t i = LaneIndex(); i < sizeof(T) / 4; i += kWarpLanes) {
    words[i] = 0;
  }
}

__device__ __forceinline__ void Round(Planes& x0, const Planes& x1,
                                      const Planes& x2, const Planes& x3,
                                      const Planes& update) {
  Planes s;
  SM4_GPU_UNROLL
  for (uint32_t byte = 0; byte < 32; byte += 8) {
    SM4_GPU_UNROLL
    for (uint32_t i = byte; i < byte + 8; ++i) s[i] = Xor3(x1[i], x2[i], x3[i]);
    SubstitutePlanes(&s[byte]);
  }
  // Rotating a word only renames its planes.
  SM4_GPU_UNROLL
  for (uint32_t i = 0; i < 32; ++i) {
    x0[i] = Xor3(Xor3(x0[i], s[i], s[(i - 24) % 32]),
                 Xor3(s[(i - 2) % 32], s[(i - 10) % 32], s[(i - 18) % 32]),
                 update[i]);
  }
}

__device__ __forceinline__ void Rounds(Planes (&x)[4], const SlicedKey& key) {
  // More than four rounds would outgrow the instruction cache.
  SM4_GPU_NO_UNROLL
  for (uint32_t round = 0; round < 32; round += 4) {
    SM4_GPU_UNROLL
    for (uint32_t i = 0; i < 4; ++i) {
      Round(x[i], x[(i + 1) % 4], x[(i + 2) % 4], x[(i + 3) % 4],
            key.updates[round + i]);
    }
  }
}

// Bit j of word i changes places with bit i of word j.
__device__ __forceinline__ void Transpose(Planes& y) {
  SM4_GPU_UNROLL
  for (uint32_t distance = 16; distance > 0; distance /= 2) {
    const uint32_t low_bits = ~0u / ((1u << distance) + 1);
    SM4_GPU_UNROLL
    for (uint32_t i = 0; i < 32; ++i) {
      if ((i & distance) != 0) continue;
      const uint32_t a = y[i];
      const uint32_t b = y[i + distance];
      if (distance >= 8) {
        y[i] = __byte_perm(a, b, distance == 16 ? 0x5410 : 0x6240);
        y[i + distance] = __byte_perm(a, b, distance == 16 ? 0x7632 : 0x7351);
      } else {
        y[i] = Select(low_bits, a, b << distance);
        y[i + distance] = Select(low_bits, a >> distance, b);
      }
    }
  }
}

// Turns the word of each row, in memory's byte order, into planes.
__device__ __forceinline__ void Slice(Planes& x) {
  Planes y;
  SM4_GPU_UNROLL
  for (uint32_t i = 0; i < 32; ++i) y[i] = x[i];
  Transpose(y);
  SM4_GPU_UNROLL
  for (uint32_t i = 0; i < 32; ++i) x[i] = y[i ^ 24];
}

__device__ __forceinline__ void Unslice(Planes& x) {
  Planes y;
  SM4_GPU_UNROLL
  for (uint32_t i = 0; i < 32; ++i) y[i] = x[i ^ 24];
  Transpose(y);
  SM4_GPU_UNROLL
  for (uint32_t i = 0; i < 32; ++i) x[i] = y[i];
}

// Registers cannot be indexed, so a loop over unsliced rows moves them instead.
__device__ __forceinline__ void MoveRowsUp(Planes (&x)[4]) {
  SM4_GPU_UNROLL
  for (uint32_t i = 0; i < 4 * 31; ++i) x[i % 4][i / 4] = x[i % 4][i / 4 + 1];
}

}  // namespace sm4::gpu

#endif  // CUDA_KERNELS_SLICED_CUH_
