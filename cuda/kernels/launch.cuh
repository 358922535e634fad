// Sizing and starting kernels.

#ifndef CUDA_KERNELS_LAUNCH_CUH_
#define CUDA_KERNELS_LAUNCH_CUH_

#include <algorithm>

#include "cuda/errors.h"
#include "cuda/kernels/kernels.h"

namespace sm4::gpu {

// The kernels with a thread for each Job are few warps, and best spread out.
inline constexpr Grid kOneWarpABlock = {.blocks = ~0u, .threads = kWarpLanes};

inline uint32_t WarpsFor(uint32_t jobs) {
  return (jobs + kWarpLanes - 1) / kWarpLanes;
}

inline cudaError_t GetAttribute(cudaDeviceAttr attribute, int& value) {
  int device = 0;
  SM4_GPU_TRY(cudaGetDevice(&device));
  return cudaDeviceGetAttribute(&value, attribute, device);
}

// Sets grid.blocks to as many as the device runs at once. Asking also loads the
// kernel, which would otherwise stall its first launch.
template <typename... Parameters>
cudaError_t Fit(void (*kernel)(Parameters...), Grid& grid) {
  SM4_GPU_TRY(cudaFuncSetAttribute(
      kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, grid.shared_bytes));
  int processors = 0;
  int blocks_each = 0;
  SM4_GPU_TRY(GetAttribute(cudaDevAttrMultiProcessorCount, processors));
  SM4_GPU_TRY(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
      &blocks_each, kernel, grid.threads, grid.shared_bytes));
  grid.blocks = processors * blocks_each;
  return grid.blocks == 0 ? cudaErrorLaunchOutOfResources : cudaSuccess;
}

// With no more blocks than there are `units` of work, and so perhaps none.
template <typename... Parameters>
cudaError_t Launch(void (*kernel)(Parameters...), Grid grid, uint32_t units,
                   cudaStream_t stream, const auto&... arguments) {
  if (units == 0) return cudaSuccess;
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(std::min(grid.blocks, units));
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = stream;
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

}  // namespace sm4::gpu

#endif  // CUDA_KERNELS_LAUNCH_CUH_
