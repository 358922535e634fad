// All of GCM but the encryption of its text, in constant time.

#include "cuda/kernels/gf128.cuh"
#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/lone_block.cuh"
#include "cuda/kernels/text.cuh"

namespace sm4::gpu {
namespace {

constexpr uint32_t kHashThreads = 128;

// The block at `offset`, padded with zeros.
__device__ __forceinline__ Words LoadBlock(const uint8_t* bytes, uint64_t size,
                                           uint64_t offset) {
  const uint32_t count = size - offset < 16 ? size - offset : 16;
  if (count == 16 && IsAligned(bytes)) {
    return ToWords(*reinterpret_cast<const uint4*>(bytes + offset));
  }
  return ToWords(LoadBytes(bytes + offset, 0, count));
}

__device__ __forceinline__ Words LengthBlock(uint64_t first, uint64_t second) {
  return {static_cast<uint32_t>(first >> 29), static_cast<uint32_t>(first << 3),
          static_cast<uint32_t>(second >> 29),
          static_cast<uint32_t>(second << 3)};
}

__device__ __forceinline__ Words HashAlone(const Factor& h,
                                           const uint8_t* bytes,
                                           uint32_t size) {
  Words hash = {};
  SM4_GPU_NO_UNROLL
  for (uint64_t offset = 0; offset < size; offset += 16) {
    hash = h.Times(hash ^ LoadBlock(bytes, size, offset));
  }
  return hash;
}

// A warp for each key.
__global__ void HashKeysKernel(const Batch* plan) {
  const Batch batch = *plan;
  ForEachIndex(batch.key_count * kWarpLanes, batch.shift, [&](uint32_t index) {
    const uint32_t key = index / kWarpLanes;
    const Words h = ToHashKey(EncryptBlock({}, batch.schedules[key]));
    batch.powers[key].of[LaneIndex()] = TimesPower(h, h, LaneIndex());
  });
}

__device__ __forceinline__ void Start(const Batch& batch, uint32_t index) {
  DeviceJob& job = batch.jobs[index];
  const Factor h(batch.powers[job.key].of[0]);
  const uint8_t* iv = batch.extras + job.extras;

  Words first;
  if (job.iv_bytes == kGcmNonceBytes) {
    first = LoadBlock(iv, kGcmNonceBytes, 0) ^ Words { 0, 0, 0, 1 };
  } else {
    first =
        h.Times(HashAlone(h, iv, job.iv_bytes) ^ LengthBlock(0, job.iv_bytes));
  }
  job.counter = Advance(first, 1, job.mode);
  const Words aad_hash = HashAlone(h, iv + job.iv_bytes, job.aad_bytes);
  batch.gcm[index] = {
      .aad_hash = aad_hash,
      .hash = job.bytes == 0 ? aad_hash : Words{},
      .tag_mask = EncryptBlock(first, batch.schedules[job.key])};
}

__global__ void StartKernel(const Batch* plan) {
  const Batch batch = *plan;
  ForEachIndex(batch.job_count, batch.shift, [&](uint32_t index) {
    if (batch.jobs[index].mode != Mode::kCtr) Start(batch, index);
  });
}

// Adds the share of some rows to a Job's hash. Zeros in front change no GHASH,
// so the rows here are counted as if the text had been padded at its start.
// Each lane then steps by H^32, and all lanes end in the last row.
__device__ __forceinline__ void HashRows(const DeviceJob& job, uint32_t row,
                                         uint32_t end_row,
                                         const HashPowers& powers,
                                         GcmState& state) {
  const uint8_t* text =
      Global(job.mode == Mode::kSeal ? job.output : job.input);
  const uint64_t size = job.bytes;
  const uint32_t blocks = (size + 15) / 16;
  const uint32_t rows = (blocks + kWarpLanes - 1) / kWarpLanes;
  const uint32_t padding = rows * kWarpLanes - blocks;
  end_row = min(end_row, rows);
  if (row >= end_row) return;
  const auto offset_of = [&](uint32_t at) {
    return uint64_t{at * kWarpLanes + LaneIndex() - padding} * 16;
  };

  Words hash = {};
  if (row > 0 || LaneIndex() >= padding) {
    hash = LoadBlock(text, size, offset_of(row));
    if (offset_of(row) == 0) hash = hash ^ state.aad_hash;
  }
  ++row;
  const Words row_step = powers.of[kWarpLanes - 1];
  const Factor step(row_step);
  const uint32_t whole_rows = size % 16 == 0 ? rows : rows - 1;
  const uint32_t end_whole = IsAligned(text) ? min(end_row, whole_rows) : 0;
  SM4_GPU_NO_UNROLL
  for (; row < end_whole; ++row) {
    const uint4 block = *reinterpret_cast<const uint4*>(text + offset_of(row));
    hash = step.Times(hash) ^ ToWords(block);
  }
  SM4_GPU_NO_UNROLL
  for (; row < end_row; ++row) {
    hash = step.Times(hash) ^ LoadBlock(text, size, offset_of(row));
  }

  hash = Factor(powers.of[kWarpLanes - 1 - LaneIndex()]).Times(hash);
  SM4_GPU_UNROLL
  for (uint32_t distance = 16; distance > 0; distance /= 2) {
    SM4_GPU_UNROLL
    for (uint32_t& word : hash.w) word ^= __shfl_xor_sync(~0u, word, distance);
  }
  hash = TimesPower(hash, row_step, rows - end_row);
  if (LaneIndex() != 0) return;
  SM4_GPU_UNROLL
  for (uint32_t i = 0; i < 4; ++i) atomicXor(&state.hash.w[i], hash.w[i]);
}

__global__ void __launch_bounds__(kHashThreads, 3)
    HashKernel(const Batch* plan, Mode mode) {
  const Batch& batch = *plan;
  Walk<kTileRows>(batch, [&](uint32_t index, uint32_t row, uint32_t end_row) {
    const DeviceJob& job = batch.jobs[index];
    if (job.mode != mode) return;
    HashRows(job, row, end_row, batch.powers[job.key], batch.gcm[index]);
  });
}

__device__ __forceinline__ void FinishTag(const Batch& batch, uint32_t index) {
  const DeviceJob& job = batch.jobs[index];
  const GcmState& state = batch.gcm[index];
  const Factor h(batch.powers[job.key].of[0]);
  const uint4 tag =
      ToMemory(h.Times(state.hash ^ LengthBlock(job.aad_bytes, job.bytes)) ^
               state.tag_mask);
  if (job.mode == Mode::kSeal) {
    return StoreBytes(tag, job.output + job.bytes, 0, job.tag_bytes);
  }
  const uint4 wrong =
      Xor(tag, LoadBytes(job.input + job.bytes, 0, job.tag_bytes));
  // A tag has at least 12 bytes.
  const uint32_t last_mask = (uint64_t{1} << 8 * (job.tag_bytes - 12)) - 1;
  const bool right = (wrong.x | wrong.y | wrong.z | (wrong.w & last_mask)) == 0;
  batch.results[index] = right ? Result::kOk : Result::kAuthenticationFailed;
}

__global__ void TagKernel(const Batch* plan, Mode mode) {
  const Batch batch = *plan;
  ForEachIndex(batch.job_count, batch.shift, [&](uint32_t index) {
    if (batch.jobs[index].mode == mode) FinishTag(batch, index);
  });
}

}  // namespace

cudaError_t FitGcm(Grid& grid) {
  grid = {.threads = kHashThreads};
  SM4_GPU_TRY(Fit(HashKeysKernel, grid));
  SM4_GPU_TRY(Fit(StartKernel, grid));
  SM4_GPU_TRY(Fit(TagKernel, grid));
  return Fit(HashKernel, grid);
}

cudaError_t LaunchGcmStart(const Batch* batch, Grid grid, Sequence& sequence) {
  SM4_GPU_TRY(Launch(HashKeysKernel, grid, sequence, batch));
  return Launch(StartKernel, grid, sequence, batch);
}

cudaError_t LaunchGcmTags(const Batch* batch, Mode mode, Grid grid,
                          Sequence& sequence) {
  SM4_GPU_TRY(Launch(HashKernel, grid, sequence, batch, mode));
  return Launch(TagKernel, grid, sequence, batch, mode);
}

}  // namespace sm4::gpu
