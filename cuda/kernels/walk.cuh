// How the warps of any grid share out a batch.

#ifndef CUDA_KERNELS_WALK_CUH_
#define CUDA_KERNELS_WALK_CUH_

#include "cuda/kernels/batch.h"
#include "cuda/kernels/ptx.cuh"

namespace sm4::gpu {

__device__ __forceinline__ uint32_t LaneIndex() {
  return threadIdx.x % kWarpLanes;
}

// Neighbours are in different blocks, so that a small batch is spread out.
__device__ __forceinline__ uint32_t WarpIndex(uint32_t shift) {
  return threadIdx.x / kWarpLanes * gridDim.x +
         (blockIdx.x + shift) % gridDim.x;
}

__device__ __forceinline__ uint32_t WarpCount() {
  return blockDim.x / kWarpLanes * gridDim.x;
}

// Calls visit(index) for this thread's share of `count` items.
template <typename Visit>
__device__ __forceinline__ void ForEachIndex(uint32_t count, uint32_t shift,
                                             Visit visit) {
  SM4_GPU_NO_UNROLL
  for (uint32_t index = WarpIndex(shift) * kWarpLanes + LaneIndex();
       index < count; index += WarpCount() * kWarpLanes) {
    visit(index);
  }
}

// The first place, from `low` up to `high`, that `is_before` denies.
template <typename Predicate>
__device__ __forceinline__ uint32_t Bisect(uint32_t low, uint32_t high,
                                           Predicate is_before) {
  while (low < high) {
    const uint32_t middle = low + (high - low) / 2;
    if (is_before(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// Calls visit(place, row, end_row) for this warp's share of the Jobs at the
// places from `place` up to `end_place`. The rows are multiples of kStep,
// counted from the Job's start, and may lie in its padding.
template <uint32_t kStep, typename Visit>
__device__ __forceinline__ void WalkPlaces(const Batch& batch, uint32_t place,
                                           uint32_t end_place, Visit visit) {
  if (place == end_place) return;
  const auto rows_before = [&](uint32_t at) {
    return batch.tiles_before[at] * kTileRows;
  };
  const uint32_t warp = WarpIndex(batch.shift);
  const uint32_t warps = WarpCount();
  const uint32_t steps = (rows_before(end_place) - rows_before(place)) / kStep;
  const uint32_t share = steps / warps;
  const uint32_t spare = steps % warps;
  uint32_t row = rows_before(place) + (warp * share + min(warp, spare)) * kStep;
  const uint32_t stop = row + (warp < spare ? share + 1 : share) * kStep;
  if (row == stop) return;

  place = Bisect(place, end_place,
                 [&](uint32_t at) { return rows_before(at + 1) <= row; });
  SM4_GPU_NO_UNROLL
  for (; row < stop; ++place) {
    const uint32_t start = rows_before(place);
    const uint32_t end = min(stop, rows_before(place + 1));
    if (row < end) visit(place, row - start, end - start);
    row = end;
  }
}

template <uint32_t kStep, typename Visit>
__device__ __forceinline__ void Walk(const Batch& batch, Visit visit) {
  WalkPlaces<kStep>(batch, 0, batch.job_count, visit);
}

}  // namespace sm4::gpu

#endif  // CUDA_KERNELS_WALK_CUH_
