// Owners for what the CUDA runtime hands out.

#ifndef CUDA_RESOURCES_H_
#define CUDA_RESOURCES_H_

#include <cuda_runtime.h>

#include <cstdint>
#include <memory>
#include <type_traits>

#include "cuda/errors.h"

namespace sm4::gpu {

template <auto kFree>
struct FreeWith {
  void operator()(auto* handle) const { kFree(handle); }
};

using DeviceBytes = std::unique_ptr<uint8_t, FreeWith<cudaFree>>;
using Stream = std::unique_ptr<std::remove_pointer_t<cudaStream_t>,
                               FreeWith<cudaStreamDestroy>>;
using Event = std::unique_ptr<std::remove_pointer_t<cudaEvent_t>,
                              FreeWith<cudaEventDestroy>>;
using Graph = std::unique_ptr<std::remove_pointer_t<cudaGraph_t>,
                              FreeWith<cudaGraphDestroy>>;
using GraphExec = std::unique_ptr<std::remove_pointer_t<cudaGraphExec_t>,
                                  FreeWith<cudaGraphExecDestroy>>;

inline cudaError_t Allocate(size_t bytes, DeviceBytes& memory) {
  void* start = nullptr;
  SM4_GPU_TRY(cudaMalloc(&start, bytes));
  memory.reset(static_cast<uint8_t*>(start));
  return cudaSuccess;
}

// It does not wait for the default stream, which other code may be using.
inline cudaError_t CreateStream(Stream& stream) {
  cudaStream_t handle = nullptr;
  SM4_GPU_TRY(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking));
  stream.reset(handle);
  return cudaSuccess;
}

inline cudaError_t CreateEvent(unsigned flags, Event& event) {
  cudaEvent_t handle = nullptr;
  SM4_GPU_TRY(cudaEventCreateWithFlags(&handle, flags));
  event.reset(handle);
  return cudaSuccess;
}

constexpr size_t RoundUp(size_t bytes, size_t step) {
  return (bytes + step - 1) / step * step;
}

// Buffers of one size on the device, which one call can wipe.
class DeviceBuffers {
 public:
  cudaError_t Init(size_t count, size_t bytes_each) {
    count_ = count;
    pitch_ = RoundUp(bytes_each, kPitchStep);
    return Allocate(count * pitch_, memory_);
  }

  uint8_t* operator[](size_t index) const {
    return memory_.get() + index * pitch_;
  }
  size_t count() const { return count_; }
  size_t pitch() const { return pitch_; }

  // The first `bytes` of each.
  cudaError_t Wipe(size_t bytes, cudaStream_t stream) const {
    return cudaMemset2DAsync(memory_.get(), pitch_, 0,
                             RoundUp(bytes, kPitchStep), count_, stream);
  }

 private:
  static constexpr size_t kPitchStep = 512;

  DeviceBytes memory_;
  size_t count_ = 0;
  size_t pitch_ = 0;
};

}  // namespace sm4::gpu

#endif  // CUDA_RESOURCES_H_
