// Bitsliced XTS, CBC decryption and ECB. A warp does a tile at a time, and each
// of its rows may belong to another Job.

#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/lone_block.cuh"
#include "cuda/kernels/sliced.cuh"
#include "cuda/kernels/text.cuh"
#include "cuda/kernels/xts_tweak.cuh"

namespace sm4::gpu {
namespace {

constexpr uint32_t kThreads = 128;

__host__ __device__ constexpr bool HasTweaks(BlockMode mode) {
  return mode == BlockMode::kXtsIeee || mode == BlockMode::kXtsGb;
}

struct Row {
  // For its first block: XTS's tweak, or the ciphertext that CBC has before it.
  uint4 first_mask;
  const uint8_t* input;
  uint8_t* output;
  // Zero in a tile's padding.
  uint32_t blocks;
};

// What one warp keeps in shared memory.
struct Tile {
  SlicedKey key;
  Row rows[kTileRows];
};

// kAligned promises what would otherwise be tested.
template <bool kAligned>
__device__ __forceinline__ uint4 Read(const uint8_t* block) {
  if (!kAligned && !IsAligned(block)) return LoadBytes(block, 0, 16);
  return *Global(reinterpret_cast<const uint4*>(block));
}

template <bool kAligned>
__device__ __forceinline__ void Write(const uint4& value, uint8_t* block) {
  if (!kAligned && !IsAligned(block)) return StoreBytes(value, block, 0, 16);
  *Global(reinterpret_cast<uint4*>(block)) = value;
}

// For a row of padding, the Job before it.
__device__ __forceinline__ const BlockJob& JobAt(const BlockBatch& batch,
                                                 uint32_t row) {
  const uint32_t next = Bisect(1, batch.job_count, [&](uint32_t at) {
    return batch.jobs[at].first_row <= row;
  });
  return batch.jobs[next - 1];
}

// `row` counts from the Job's start.
template <BlockMode kMode>
__device__ __forceinline__ Row RowOf(const BlockJob& job, uint32_t row) {
  const uint32_t before = row * kWarpLanes;
  if (before >= job.blocks) return {{}, job.input, job.output, 0};
  const uint64_t offset = uint64_t{row} * kRowBytes;
  Row result = {job.iv, job.input + offset, job.output + offset,
                min(job.blocks - before, kWarpLanes)};
  if constexpr (HasTweaks(kMode)) {
    using Tweak = XtsTweak<kMode>;
    result.first_mask = Tweak::AfterRows(Tweak::Convert(job.iv), row);
  } else if (kMode == BlockMode::kCbc && row != 0) {
    result.first_mask = Read<false>(result.input - 16);
  }
  return result;
}

// What is added to this lane's block after the cipher, and for XTS also before.
template <BlockMode kMode, bool kAligned>
__device__ __forceinline__ uint4 MaskOf(const Row& row) {
  if constexpr (HasTweaks(kMode)) {
    using Tweak = XtsTweak<kMode>;
    return Tweak::Convert(Tweak::AfterBlocks(row.first_mask, LaneIndex()));
  } else if constexpr (kMode == BlockMode::kCbc) {
    const uint8_t* input = row.input;
    uint4 mask = row.first_mask;
    if (LaneIndex() != 0) mask = Read<kAligned>(input + 16 * LaneIndex() - 16);
    return mask;
  } else {
    return {};
  }
}

template <BlockMode kMode, bool kAligned>
__device__ __forceinline__ uint4 CipherInput(const Row& row) {
  const uint4 block = Read<kAligned>(row.input + 16 * LaneIndex());
  return HasTweaks(kMode) ? Xor(block, MaskOf<kMode, kAligned>(row)) : block;
}

// `whole` says that every row is whole and aligned, here and below.
template <BlockMode kMode>
__device__ __forceinline__ void LoadTile(const Tile& tile, bool whole,
                                         Planes (&x)[4]) {
  const uint32_t entry = SwapBytes(tile.key.entry);
  const auto set_row = [&](uint32_t j, const uint4& block) {
    x[0][j] = block.x;
    x[1][j] = block.y;
    x[2][j] = block.z;
    x[3][j] = block.w ^ entry;
  };
  if (whole) {
    SM4_GPU_UNROLL
    for (uint32_t j = 0; j < kTileRows; ++j) {
      set_row(j, CipherInput<kMode, true>(tile.rows[j]));
    }
    return;
  }
  SM4_GPU_UNROLL
  for (uint32_t j = 0; j < kTileRows; ++j) set_row(j, {});
  SM4_GPU_NO_UNROLL
  for (const Row& row : tile.rows) {
    uint4 block = {};
    if (LaneIndex() < row.blocks) block = CipherInput<kMode, false>(row);
    MoveRowsUp(x);
    set_row(kTileRows - 1, block);
  }
}

template <BlockMode kMode>
__device__ __forceinline__ void StoreTile(const Tile& tile, bool whole,
                                          Planes (&x)[4]) {
  const uint4 exit = tile.key.exit;
  const auto output = [&](uint32_t j, const uint4& mask) {
    return Xor(Xor({x[3][j], x[2][j], x[1][j], x[0][j]}, exit), mask);
  };
  if (whole) {
    // The compiler would not move CBC's loads ahead of the stores.
    constexpr uint32_t kAhead = kMode == BlockMode::kCbc ? 8 : 1;
    SM4_GPU_UNROLL
    for (uint32_t j = 0; j < kTileRows; j += kAhead) {
      uint4 masks[kAhead];
      SM4_GPU_UNROLL
      for (uint32_t i = 0; i < kAhead; ++i) {
        masks[i] = MaskOf<kMode, true>(tile.rows[j + i]);
      }
      SM4_GPU_UNROLL
      for (uint32_t i = 0; i < kAhead; ++i) {
        Write<true>(output(j + i, masks[i]),
                    tile.rows[j + i].output + 16 * LaneIndex());
      }
    }
    return;
  }
  SM4_GPU_NO_UNROLL
  for (const Row& row : tile.rows) {
    if (LaneIndex() < row.blocks) {
      Write<false>(output(0, MaskOf<kMode, false>(row)),
                   row.output + 16 * LaneIndex());
    }
    MoveRowsUp(x);
  }
}

// But for CBC, a lane reads no text except the blocks that it later writes, so
// Jobs may be in place.
template <BlockMode kMode>
__global__ void __launch_bounds__(kThreads)
    BlockModeKernel(const BlockBatch* plan) {
  const BlockBatch& batch = *plan;
  Tile& tile = SharedMemory<Tile>()[threadIdx.x / kWarpLanes];
  uint32_t sliced = ~0u;
  SM4_GPU_NO_UNROLL
  for (uint32_t at = WarpIndex(batch.shift); at < batch.tile_count;
       at += WarpCount()) {
    // Lane j finds row j for the whole warp.
    const uint32_t place = at * kTileRows + LaneIndex();
    const BlockJob& job = JobAt(batch, place);
    const Row row = RowOf<kMode>(job, place - job.first_row);
    const bool whole =
        __all_sync(~0u, row.blocks == kWarpLanes && IsAligned(row.input) &&
                            IsAligned(row.output)) != 0;
    tile.rows[LaneIndex()] = row;
    // The same in every lane, whichever Job it has.
    const uint32_t wanted = 2 * job.key + (job.decrypts ? 1 : 0);
    if (wanted != sliced) {
      sliced = wanted;
      SliceKey(batch.schedules[job.key], job.decrypts, tile.key);
    }
    __syncwarp();

    Planes x[4];
    LoadTile<kMode>(tile, whole, x);
    SM4_GPU_UNROLL
    for (Planes& word : x) Slice(word);
    Rounds(x, tile.key);
    SM4_GPU_UNROLL
    for (Planes& word : x) Unslice(word);
    // Keeps the compiler from holding the masks in registers all this while.
    __syncwarp();
    StoreTile<kMode>(tile, whole, x);
    __syncwarp();  // Other lanes may still be reading the rows.
  }
  WipeShared(tile);
}

__global__ void FirstTweaksKernel(const BlockBatch* plan) {
  const BlockBatch batch = *plan;
  ForEachIndex(batch.job_count, batch.shift, [&](uint32_t index) {
    BlockJob& job = batch.jobs[index];
    job.iv = ToMemory(
        EncryptBlock(ToWords(job.iv), Global(batch.schedules)[job.tweak_key]));
  });
}

auto* KernelFor(BlockMode mode) {
  using enum BlockMode;
  if (mode == kXtsIeee) return BlockModeKernel<kXtsIeee>;
  if (mode == kXtsGb) return BlockModeKernel<kXtsGb>;
  return mode == kCbc ? BlockModeKernel<kCbc> : BlockModeKernel<kEcb>;
}

}  // namespace

cudaError_t FitBlockMode(BlockMode mode, Grid& grid) {
  grid = {.threads = kThreads,
          .shared_bytes = kThreads / kWarpLanes * sizeof(Tile)};
  if (HasTweaks(mode)) SM4_GPU_TRY(Fit(FirstTweaksKernel, grid));
  return Fit(KernelFor(mode), grid);
}

cudaError_t LaunchBlockMode(BlockMode mode, const BlockBatch* batch, Grid grid,
                            Sequence& sequence) {
  if (HasTweaks(mode)) {
    SM4_GPU_TRY(Launch(FirstTweaksKernel, grid, sequence, batch));
  }
  return Launch(KernelFor(mode), grid, sequence, batch);
}

}  // namespace sm4::gpu
