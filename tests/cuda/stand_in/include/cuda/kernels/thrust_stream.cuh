// Stands in for the header of the same path: Thrust's host system, run when the
// stream gets there.

#ifndef CUDA_KERNELS_THRUST_STREAM_CUH_
#define CUDA_KERNELS_THRUST_STREAM_CUH_

#include <cuda_runtime.h>
#include <thrust/execution_policy.h>

#include <span>

namespace sm4::gpu {

template <typename Algorithms>
cudaError_t EnqueueThrust(cudaStream_t stream, std::span<uint8_t> /*scratch*/,
                          Algorithms algorithms) {
  return stand_in::Enqueue(stream, [algorithms] { algorithms(thrust::host); });
}

}  // namespace sm4::gpu

#endif  // CUDA_KERNELS_THRUST_STREAM_CUH_
