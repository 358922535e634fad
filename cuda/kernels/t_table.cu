// CTR by T-tables in shared memory, with a copy in each bank so that no two
// lanes ever conflict. Not constant-time: the addresses are secret.

#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/table_ctr.cuh"

namespace sm4::gpu {
namespace {

constexpr uint32_t kThreads = 512;
constexpr uint32_t kWays = 2;

// With rows of 256 bytes, one instruction makes an address from a byte of the
// state and the lane.
struct TablePair {
  uint32_t entries[256][2][kWarpLanes];
};

// One pair serves the lower two bytes of a word. Without a second, it serves
// the upper two as well, rotated.
template <uint32_t kPairs>
__global__ void __launch_bounds__(kThreads, 1)
    TTableKernel(const Batch* plan, const Tables* tables) {
  const Batch& batch = *plan;
  auto* pairs = SharedMemory<TablePair>();
  for (uint32_t i = threadIdx.x / kWarpLanes; i < kPairs * 512;
       i += kThreads / kWarpLanes) {
    const uint32_t table = i / 256;
    pairs[table / 2].entries[i % 256][table % 2][LaneIndex()] =
        tables->t[table][i % 256];
  }
  __syncthreads();

  const uint32_t lane_offset = LaneIndex() * sizeof(uint32_t);
  const auto look_up = [&](uint32_t input, uint32_t byte) {
    const auto* table = reinterpret_cast<const uint8_t*>(
        pairs[byte / 2 % kPairs].entries[0][byte % 2]);
    return *reinterpret_cast<const uint32_t*>(
        table + __byte_perm(input, lane_offset, 0x5504 | byte << 4));
  };
  const auto mix = [&](uint32_t x, uint32_t input) {
    const uint32_t upper = look_up(input, 2) ^ look_up(input, 3);
    return Xor3(x, look_up(input, 0), look_up(input, 1)) ^
           (kPairs == 2 ? upper : RotateLeft(upper, 16));
  };
  Walk<kWays>(batch, [&](uint32_t index, uint32_t row, uint32_t end_row) {
    const DeviceJob& job = batch.jobs[index];
    CryptRowsByTable<kWays>(job, batch.results[index], row, end_row,
                            batch.schedules[job.key], mix);
  });
}

auto* KernelFor(const Grid& grid) {
  return grid.shared_bytes == sizeof(TablePair) ? TTableKernel<1>
                                                : TTableKernel<2>;
}

}  // namespace

cudaError_t FitTTable(bool small, Grid& grid) {
  int available = 0;
  SM4_GPU_TRY(GetAttribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, available));
  constexpr uint32_t kPairBytes = sizeof(TablePair);
  const bool roomy =
      !small && static_cast<uint32_t>(available) >= 2 * kPairBytes;
  grid = {.threads = kThreads, .shared_bytes = (roomy ? 2 : 1) * kPairBytes};
  return Fit(KernelFor(grid), grid);
}

cudaError_t LaunchTTable(const Batch* batch, const Tables* tables, Grid grid,
                         Sequence& sequence) {
  return Launch(KernelFor(grid), grid, sequence, batch, tables);
}

}  // namespace sm4::gpu
