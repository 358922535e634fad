// CTR as Eum et al. describe it: a block for each thread, round keys in
// constant memory, and a table in shared or global memory. Not constant-time:
// the addresses are secret, and bank conflicts and cache misses follow them.

#include <algorithm>

#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/table_ctr.cuh"
#include "sm4/wipe.h"

namespace sm4::gpu {
namespace {

// Their best.
constexpr uint32_t kThreads = 128;

// As many keys as fit the 4 KiB of parameters that every driver takes. Unlike a
// __constant__ array, parameters cannot be overwritten by another stream.
struct KeyGroup {
  static constexpr uint32_t kSize = 30;
  uint32_t first;
  Schedule schedules[kSize];
};

template <EumTable kTable>
__global__ void __launch_bounds__(1024, 1)
    EumKernel(const Batch* plan, const Tables* __restrict__ tables,
              const __grid_constant__ KeyGroup keys) {
  const Batch& batch = *plan;
  const uint8_t* sbox = tables->s;
  if constexpr (kTable == EumTable::kSharedS) {
    auto* copy = SharedMemory<uint8_t>();
    for (uint32_t i = threadIdx.x; i < 256; i += blockDim.x) copy[i] = sbox[i];
    __syncthreads();
    sbox = copy;
  }
  const auto mix = [&](uint32_t x, uint32_t input) {
    uint32_t sum = 0;
    SM4_GPU_UNROLL
    for (uint32_t i = 0; i < 4; ++i) {
      const uint32_t byte = __byte_perm(input, 0, 0x4440 | i);
      if constexpr (kTable == EumTable::kGlobalT) {
        sum ^= __ldg(&tables->t[i][byte]);
      } else {
        sum += uint32_t{sbox[byte]} << 8 * i;
      }
    }
    return x ^ (kTable == EumTable::kGlobalT ? sum : Diffuse(sum));
  };

  const auto places_before = [&](uint32_t key) {
    return Bisect(0, batch.job_count,
                  [&](uint32_t place) { return batch.jobs[place].key < key; });
  };
  const uint32_t end_key = keys.first + KeyGroup::kSize;
  WalkPlaces<1>(
      batch, keys.first == 0 ? 0 : places_before(keys.first),
      end_key >= batch.key_count ? batch.job_count : places_before(end_key),
      [&](uint32_t index, uint32_t row, uint32_t end_row) {
        const DeviceJob& job = batch.jobs[index];
        CryptRowsByTable<1>(job, batch.results[index], row, end_row,
                            keys.schedules[job.key - keys.first], mix);
      });
}

auto* KernelFor(EumTable table) {
  if (table == EumTable::kSharedS) return EumKernel<EumTable::kSharedS>;
  return table == EumTable::kGlobalS ? EumKernel<EumTable::kGlobalS>
                                     : EumKernel<EumTable::kGlobalT>;
}

}  // namespace

cudaError_t FitSTable(Grid& grid) {
  grid = {.threads = kThreads, .shared_bytes = sizeof(Tables::s)};
  return Fit(KernelFor(EumTable::kSharedS), grid);
}

cudaError_t LaunchEum(const Batch* batch, EumTable table, const Tables* tables,
                      std::span<const Schedule> schedules, Grid grid,
                      Sequence& sequence) {
  Secret<KeyGroup> keys = {};
  for (; keys.first < schedules.size(); keys.first += KeyGroup::kSize) {
    const uint32_t left = schedules.size() - keys.first;
    std::copy_n(&schedules[keys.first], std::min(left, KeyGroup::kSize),
                keys.schedules);
    SM4_GPU_TRY(Launch(KernelFor(table), grid, sequence, batch, tables, keys));
  }
  return cudaSuccess;
}

}  // namespace sm4::gpu
