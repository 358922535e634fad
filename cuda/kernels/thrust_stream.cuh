// Thrust on a stream, with no allocation and no waiting.

#ifndef CUDA_KERNELS_THRUST_STREAM_CUH_
#define CUDA_KERNELS_THRUST_STREAM_CUH_

#include <thrust/execution_policy.h>
#include <thrust/system_error.h>

#include <cstdint>
#include <new>
#include <span>

namespace sm4::gpu {

// Each algorithm makes one request, and the stream keeps them from overlapping.
struct ScratchAllocator {
  using value_type = char;

  char* allocate(std::ptrdiff_t bytes) const {
    if (static_cast<size_t>(bytes) > scratch.size() || taken) {
      throw std::bad_alloc();
    }
    taken = true;
    return reinterpret_cast<char*>(scratch.data());
  }
  void deallocate(char* /*memory*/, size_t /*bytes*/) const { taken = false; }

  std::span<uint8_t> scratch;
  mutable bool taken = false;
};

// Calls `algorithms` with an execution policy. They must return no value from
// the device, which would make them wait.
template <typename Algorithms>
cudaError_t EnqueueThrust(cudaStream_t stream, std::span<uint8_t> scratch,
                          Algorithms algorithms) {
  ScratchAllocator allocator = {scratch};
  // Thrust would take an error that the caller has dealt with for its own.
  cudaGetLastError();
  try {
    algorithms(thrust::cuda::par_nosync(allocator).on(stream));
  } catch (const thrust::system_error& error) {
    return static_cast<cudaError_t>(error.code().value());
  } catch (const std::bad_alloc&) {
    return cudaErrorMemoryAllocation;
  }
  return cudaSuccess;
}

}  // namespace sm4::gpu

#endif  // CUDA_KERNELS_THRUST_STREAM_CUH_
