// All that uses Thrust, which is slow to compile.

#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/transform.h>

#include "cuda/kernels/kernels.h"
#include "cuda/kernels/thrust_stream.cuh"

namespace sm4::gpu {
namespace {

struct ByKey {
  __host__ __device__ bool operator()(uint32_t a, uint32_t b) const {
    return jobs[a].key < jobs[b].key;
  }
  const DeviceJob* jobs;
};

struct TilesAt {
  __host__ __device__ uint32_t operator()(uint32_t place) const {
    return place < count ? TilesOf(jobs[order[place]]) : 0;
  }
  const DeviceJob* jobs;
  const uint32_t* order;
  uint32_t count;
};

struct ResultOf {
  __host__ __device__ Result operator()(const DeviceJob& job) const {
    return job.result;
  }
};

}  // namespace

// The sort needs a second copy of the order, and both need a little besides.
size_t PlanScratchBytes(size_t max_jobs) { return 8 * max_jobs + 65536; }

cudaError_t LaunchPlan(const Batch& batch, bool grouped,
                       std::span<uint8_t> scratch, cudaStream_t stream) {
  return EnqueueThrust(stream, scratch, [batch, grouped](const auto& policy) {
    uint32_t* const end = batch.order + batch.job_count;
    thrust::sequence(policy, batch.order, end);
    if (!grouped) {
      thrust::stable_sort(policy, batch.order, end, ByKey{batch.jobs});
    }
    const auto tiles = thrust::make_transform_iterator(
        thrust::counting_iterator<uint32_t>(0),
        TilesAt{batch.jobs, batch.order, batch.job_count});
    thrust::exclusive_scan(policy, tiles, tiles + batch.job_count + 1,
                           batch.tiles_before);
  });
}

cudaError_t LaunchGather(const Batch& batch, cudaStream_t stream) {
  return EnqueueThrust(stream, {}, [batch](const auto& policy) {
    thrust::transform(policy, batch.jobs, batch.jobs + batch.job_count,
                      batch.results, ResultOf{});
  });
}

}  // namespace sm4::gpu
