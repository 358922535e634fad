// Sizing and starting kernels.

#ifndef CUDA_KERNELS_LAUNCH_CUH_
#define CUDA_KERNELS_LAUNCH_CUH_

#include <type_traits>

#include "cuda/errors.h"
#include "cuda/kernels/kernels.h"

namespace sm4::gpu {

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

template <typename... Parameters>
cudaError_t Launch(void (*kernel)(Parameters...), Grid grid, Sequence& sequence,
                   const std::type_identity_t<Parameters>&... arguments) {
  if (sequence.graph == nullptr) {
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3(grid.blocks);
    config.blockDim = dim3(grid.threads);
    config.dynamicSmemBytes = grid.shared_bytes;
    config.stream = sequence.stream;
    return cudaLaunchKernelEx(&config, kernel, arguments...);
  }
  void* addresses[] = {
      static_cast<void*>(const_cast<Parameters*>(&arguments))...};
  cudaKernelNodeParams node = {};
  node.func = reinterpret_cast<void*>(kernel);
  node.gridDim = dim3(grid.blocks);
  node.blockDim = dim3(grid.threads);
  node.sharedMemBytes = grid.shared_bytes;
  node.kernelParams = addresses;
  cudaGraphNode_t before = sequence.last;
  return cudaGraphAddKernelNode(&sequence.last, sequence.graph, &before,
                                before == nullptr ? 0 : 1, &node);
}

}  // namespace sm4::gpu

#endif  // CUDA_KERNELS_LAUNCH_CUH_
