// Why a GPU cannot be trusted.

#ifndef SM4_GPU_FAULT_H_
#define SM4_GPU_FAULT_H_

#include <cuda_runtime.h>

#include <cstdint>
#include <string>

namespace sm4::gpu {

struct Fault {
  enum class Kind : uint8_t {
    kCudaError,
    kHang,
    // With the CPU.
    kMismatch,
    // Its own two results differ.
    kFailedCheck,
  };
  Kind kind;
  cudaError_t error = cudaSuccess;
};

// A phrase that names the cause, for a log.
std::string Describe(const Fault& fault);

// Whether the error spoils CUDA for the whole process, on every device.
bool IsSticky(cudaError_t error);

}  // namespace sm4::gpu

#endif  // SM4_GPU_FAULT_H_
