// CTR with each thread holding one bit of 32 blocks in each of 128 registers.
// It looks nothing up. A warp does a tile at a time; bit j of a register
// belongs to row j.

#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/sbox.cuh"
#include "cuda/kernels/text.cuh"

namespace sm4::gpu {
namespace {

constexpr uint32_t kThreads = 128;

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
                                         SlicedKey& key) {
  __syncwarp();  // Other lanes may still be reading the last key.
  uint32_t c[4] = {0, 0, 0, schedule.round_keys[0]};
  if (LaneIndex() == 0) key.entry = c[3];
  SM4_GPU_UNROLL
  for (uint32_t i = 0; i < 32; ++i) {
    const uint32_t next =
        i < 31 ? schedule.round_keys[i + 1] ^ c[(i + 2) % 4] ^ c[(i + 3) % 4]
               : 0;
    key.updates[i][LaneIndex()] = SpreadBit(c[i % 4] ^ next, LaneIndex());
    c[i % 4] = next;
  }
  if (LaneIndex() == 0) key.exit = ToMemory({c[3], c[2], c[1], c[0]});
  __syncwarp();
}

__device__ __forceinline__ void WipeKey(SlicedKey& key) {
  __syncwarp();
  auto* words = reinterpret_cast<volatile uint32_t*>(&key);
  for (uint32_t i = LaneIndex(); i < sizeof(key) / 4; i += kWarpLanes) {
    words[i] = 0;
  }
}

// The planes of first + 32 j, plus `entry` in the last word. Bits 5 to 9 count
// through all their values, and those above change at most once.
__device__ __forceinline__ void SliceCounters(const Words& first, Mode mode,
                                              uint32_t entry, Planes (&x)[4]) {
  const Words beyond = Advance(first, kTileRows * kWarpLanes, mode);
  const uint32_t start = first.w[3] >> 5;
  const uint32_t carried = __funnelshift_r(0, ~0u, start);
  SM4_GPU_UNROLL
  for (uint32_t word = 0; word < 4; ++word) {
    const uint32_t addend = word == 3 ? entry : 0;
    SM4_GPU_UNROLL
    for (uint32_t bit = 0; bit < 32; ++bit) {
      if (word == 3 && bit >= 5 && bit < 10) {
        const uint32_t counting = ~(~0u / ((1u << (1 << (bit - 5))) + 1));
        x[word][bit] =
            __funnelshift_r(counting, counting, start) ^ SpreadBit(addend, bit);
      } else {
        x[word][bit] = Select(carried, SpreadBit(beyond.w[word] ^ addend, bit),
                              SpreadBit(first.w[word] ^ addend, bit));
      }
    }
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

// Turns planes into the word of each row, in memory's byte order.
__device__ __forceinline__ void Unslice(Planes& x) {
  Planes y;
  SM4_GPU_UNROLL
  for (uint32_t i = 0; i < 32; ++i) y[i] = x[i ^ 24];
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
  SM4_GPU_UNROLL
  for (uint32_t i = 0; i < 32; ++i) x[i] = y[i];
}

__device__ __forceinline__ void CryptTile(const DeviceJob& job, uint32_t row,
                                          const SlicedKey& key) {
  const Text text(job);
  const bool whole = text.WholeRowsFrom(row) >= kTileRows;
  Planes x[4];
  SliceCounters(Advance(job.counter, row * kWarpLanes + LaneIndex(), job.mode),
                job.mode, key.entry, x);
  if (whole) {
    // Each lane asks for four of the tile's cache lines.
    SM4_GPU_UNROLL
    for (uint32_t i = 0; i < 4; ++i) {
      Prefetch(text.Input(row) + 7 * LaneIndex() + 256 * i);
    }
  }

  // More than four rounds would outgrow the instruction cache.
  SM4_GPU_NO_UNROLL
  for (uint32_t round = 0; round < 32; round += 4) {
    SM4_GPU_UNROLL
    for (uint32_t i = 0; i < 4; ++i) {
      Round(x[i], x[(i + 1) % 4], x[(i + 2) % 4], x[(i + 3) % 4],
            key.updates[round + i]);
    }
  }
  SM4_GPU_UNROLL
  for (Planes& word : x) Unslice(word);

  const uint4 exit = key.exit;
  const auto keystream = [&](uint32_t j) {
    return Xor({x[3][j], x[2][j], x[1][j], x[0][j]}, exit);
  };
  if (whole) {
    const uint4* in = text.Input(row);
    uint4* out = text.Output(row);
    // The output may be the input, so the compiler would not load ahead.
    constexpr uint32_t kAhead = 8;
    SM4_GPU_UNROLL
    for (uint32_t j = 0; j < kTileRows; j += kAhead) {
      uint4 blocks[kAhead];
      SM4_GPU_UNROLL
      for (uint32_t i = 0; i < kAhead; ++i) {
        blocks[i] = in[(j + i) * kWarpLanes];
      }
      SM4_GPU_UNROLL
      for (uint32_t i = 0; i < kAhead; ++i) {
        out[(j + i) * kWarpLanes] = Xor(blocks[i], keystream(j + i));
      }
    }
    return;
  }
  // Registers cannot be indexed, so the rows move up one by one.
  const uint32_t end_row = min(row + kTileRows, text.rows());
  SM4_GPU_NO_UNROLL
  for (; row < end_row; ++row) {
    text.ApplyKeystream(row, keystream(0));
    SM4_GPU_UNROLL
    for (uint32_t i = 0; i < 4 * 31; ++i) x[i % 4][i / 4] = x[i % 4][i / 4 + 1];
  }
}

__global__ void __launch_bounds__(kThreads) BitslicedKernel(Batch batch) {
  SlicedKey& key = SharedMemory<SlicedKey>()[threadIdx.x / kWarpLanes];
  uint32_t sliced = batch.key_count;
  Walk<kTileRows>(batch, [&](uint32_t index, uint32_t row, uint32_t end_row) {
    const DeviceJob& job = batch.jobs[index];
    if (job.result != Result::kOk) return Text(job).Zero(row, end_row);
    if (job.key != sliced) {
      sliced = job.key;
      SliceKey(batch.schedules[sliced], key);
    }
    SM4_GPU_NO_UNROLL
    for (; row < end_row; row += kTileRows) CryptTile(job, row, key);
  });
  WipeKey(key);
}

}  // namespace

cudaError_t FitBitsliced(Grid& grid) {
  grid = {.threads = kThreads,
          .shared_bytes = kThreads / kWarpLanes * sizeof(SlicedKey)};
  return Fit(BitslicedKernel, grid);
}

cudaError_t LaunchBitsliced(const Batch& batch, Grid grid,
                            cudaStream_t stream) {
  return Launch(BitslicedKernel, grid, batch.tile_count, stream, batch);
}

}  // namespace sm4::gpu
