// Bitsliced CTR. A warp does a tile of one Job at a time.

#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/sliced.cuh"
#include "cuda/kernels/text.cuh"

namespace sm4::gpu {
namespace {

constexpr uint32_t kThreads = 128;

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

  Rounds(x, key);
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
  const uint32_t end_row = min(row + kTileRows, text.rows());
  SM4_GPU_NO_UNROLL
  for (; row < end_row; ++row) {
    text.ApplyKeystream(row, keystream(0));
    MoveRowsUp(x);
  }
}

__global__ void __launch_bounds__(kThreads) BitslicedKernel(const Batch* plan) {
  const Batch& batch = *plan;
  SlicedKey& key = SharedMemory<SlicedKey>()[threadIdx.x / kWarpLanes];
  uint32_t sliced = batch.key_count;
  Walk<kTileRows>(batch, [&](uint32_t index, uint32_t row, uint32_t end_row) {
    const DeviceJob& job = batch.jobs[index];
    if (batch.results[index] != Result::kOk) {
      return Text(job).Zero(row, end_row);
    }
    if (job.key != sliced) {
      sliced = job.key;
      SliceKey(batch.schedules[sliced], /*decrypts=*/false, key);
    }
    SM4_GPU_NO_UNROLL
    for (; row < end_row; row += kTileRows) CryptTile(job, row, key);
  });
  WipeShared(key);
}

}  // namespace

cudaError_t FitBitsliced(Grid& grid) {
  grid = {.threads = kThreads,
          .shared_bytes = kThreads / kWarpLanes * sizeof(SlicedKey)};
  return Fit(BitslicedKernel, grid);
}

cudaError_t LaunchBitsliced(const Batch* batch, Grid grid, Sequence& sequence) {
  return Launch(BitslicedKernel, grid, sequence, batch);
}

}  // namespace sm4::gpu
