// The comparisons of a checked batch. No branch depends on the bytes compared,
// only on the verdict.

#include "cuda/kernels/launch.cuh"
#include "cuda/kernels/text.cuh"

namespace sm4::gpu {
namespace {

constexpr uint32_t kThreads = 256;

__device__ __forceinline__ uint32_t Difference(const uint4& a, const uint4& b) {
  return (a.x ^ b.x) | (a.y ^ b.y) | (a.z ^ b.z) | (a.w ^ b.w);
}

__device__ __forceinline__ uint32_t Difference(uint8_t a, uint8_t b) {
  return a ^ b;
}

// One block, so that it has a verdict before it changes either table.
__global__ void __launch_bounds__(kThreads)
    TablesKernel(TableHead* first, TableHead* second) {
  const size_t bytes = first->bytes;
  uint32_t difference = bytes == second->bytes ? 0 : 1;
  const size_t words = difference == 0 ? bytes / sizeof(uint4) : 0;
  for (size_t i = threadIdx.x; i < words; i += kThreads) {
    difference |= Difference(reinterpret_cast<const uint4*>(first)[i],
                             reinterpret_cast<const uint4*>(second)[i]);
  }
  const bool agree = __syncthreads_or(difference != 0) == 0;
  if (threadIdx.x == 0) {
    first->report.table_bytes_matched = agree ? bytes : 0;
    if (!agree) first->plans[0] = second->plans[1] = {};
  }
  if (!agree) return;

  auto* const jobs = reinterpret_cast<DeviceJob*>(
      reinterpret_cast<uint8_t*>(second) + first->jobs_at);
  for (size_t i = threadIdx.x; i < first->job_count; i += kThreads) {
    jobs[i].input += first->distances.input;
    jobs[i].output += first->distances.output;
  }
}

// This thread's share, in bytes.
template <typename Word>
__device__ __forceinline__ uint32_t CountEqual(const void* a, const void* b,
                                               size_t words) {
  uint32_t equal = 0;
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < words;
       i += size_t{gridDim.x} * kThreads) {
    const uint32_t difference = Difference(static_cast<const Word*>(a)[i],
                                           static_cast<const Word*>(b)[i]);
    equal += 1 - min(difference, 1u);
  }
  return equal * sizeof(Word);
}

__global__ void __launch_bounds__(kThreads)
    TextKernel(const uint8_t* a, const uint8_t* b, size_t size,
               Report* report) {
  const size_t blocks = IsAligned(a) && IsAligned(b) ? size / 16 : 0;
  const size_t done = 16 * blocks;
  uint32_t equal = CountEqual<uint4>(a, b, blocks) +
                   CountEqual<uint8_t>(a + done, b + done, size - done);
  SM4_GPU_UNROLL
  for (uint32_t distance = 16; distance > 0; distance /= 2) {
    equal += __shfl_xor_sync(~0u, equal, distance);
  }
  if (LaneIndex() == 0) atomicAdd(&report->text_bytes_matched, equal);
}

}  // namespace

cudaError_t FitCompare(Grid& grid) {
  grid = {.threads = kThreads};
  SM4_GPU_TRY(Fit(TablesKernel, grid));
  return Fit(TextKernel, grid);
}

cudaError_t LaunchCompareTables(TableHead* first, TableHead* second,
                                Sequence& sequence) {
  return Launch(TablesKernel, {.blocks = 1, .threads = kThreads}, sequence,
                first, second);
}

cudaError_t LaunchCompareText(const uint8_t* a, const uint8_t* b, size_t size,
                              Report* report, Grid grid, Sequence& sequence) {
  return Launch(TextKernel, grid, sequence, a, b, size, report);
}

}  // namespace sm4::gpu
