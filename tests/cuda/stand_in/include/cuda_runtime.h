// Stands in for the part of CUDA that cuda/ uses, so that its sources compile
// for the host unchanged. tests/cuda/stand_in/controls.h says how it behaves.

#ifndef TESTS_CUDA_STAND_IN_CUDA_RUNTIME_H_
#define TESTS_CUDA_STAND_IN_CUDA_RUNTIME_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

// The names and types are CUDA's.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,google-explicit-constructor,performance-enum-size)

#define __host__
#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};

struct dim3 {
  constexpr dim3(unsigned x = 1) : x(x) {}
  unsigned x;
};

extern thread_local constinit dim3 threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads();
int __syncthreads_or(int predicate);
void __syncwarp();
uint32_t __shfl_xor_sync(uint32_t mask, uint32_t value, uint32_t lanes);
int __all_sync(uint32_t mask, int predicate);

inline uint32_t min(uint32_t a, uint32_t b) { return a < b ? a : b; }

inline uint32_t __ldg(const uint32_t* address) { return *address; }

// The threads of a launch take turns.
inline void atomicXor(uint32_t* address, uint32_t value) { *address ^= value; }
inline void atomicAdd(auto* address, uint32_t value) { *address += value; }

inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selector) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  const auto pick = [&](int i) -> uint32_t {
    return (bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  };
  return pick(0) | pick(1) | pick(2) | pick(3);
}

inline uint32_t __brev(uint32_t x) {
  uint32_t reversed = 0;
  for (int i = 0; i < 32; ++i) reversed = reversed << 1 | (x >> i & 1);
  return reversed;
}

inline uint32_t __funnelshift_l(uint32_t low, uint32_t high, uint32_t shift) {
  return (uint64_t{high} << 32 | low) << shift % 32 >> 32;
}

inline uint32_t __funnelshift_r(uint32_t low, uint32_t high, uint32_t shift) {
  return (uint64_t{high} << 32 | low) >> shift % 32;
}

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorInsufficientDriver,
  cudaErrorNoDevice,
  cudaErrorInvalidDevice,
  cudaErrorInvalidResourceHandle,
  cudaErrorIllegalState,
  cudaErrorLaunchOutOfResources,
  cudaErrorUnknown,
  cudaErrorContained,
  cudaErrorIllegalAddress,
  cudaErrorLaunchTimeout,
  cudaErrorAssert,
  cudaErrorHardwareStackError,
  cudaErrorIllegalInstruction,
  cudaErrorMisalignedAddress,
  cudaErrorInvalidAddressSpace,
  cudaErrorInvalidPc,
  cudaErrorLaunchFailure,
  cudaErrorTensorMemoryLeak,
  cudaErrorMpsClientTerminated,
  cudaErrorExternalDevice,
};
enum cudaMemcpyKind {
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice
};
enum cudaMemcpySrcAccessOrder {
  cudaMemcpySrcAccessOrderInvalid = 0,
  cudaMemcpySrcAccessOrderStream = 1
};
enum cudaDeviceAttr {
  cudaDevAttrMultiProcessorCount,
  cudaDevAttrMaxSharedMemoryPerBlockOptin,
};
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
inline constexpr unsigned cudaHostAllocPortable = 1;
inline constexpr unsigned cudaStreamNonBlocking = 1;
inline constexpr unsigned cudaEventBlockingSync = 1;
inline constexpr unsigned cudaEventDisableTiming = 2;

using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
using cudaGraph_t = struct CUgraph_st*;
using cudaGraphExec_t = struct CUgraph_st*;
using cudaGraphNode_t = struct CUgraphNode_st*;

struct cudaMemcpyAttributes {
  cudaMemcpySrcAccessOrder srcAccessOrder;
};

struct cudaKernelNodeParams {
  void* func;
  dim3 gridDim;
  dim3 blockDim;
  unsigned sharedMemBytes;
  void** kernelParams;
};

struct cudaDeviceProp {
  char name[256];
  int multiProcessorCount;
};

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

const char* cudaGetErrorName(cudaError_t error);
const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute,
                                   int device);
cudaError_t cudaMalloc(void** memory, size_t size);
cudaError_t cudaFree(void* memory);
cudaError_t cudaHostAlloc(void** memory, size_t size, unsigned flags);
cudaError_t cudaFreeHost(void* memory);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size,
                            cudaMemcpyKind kind, cudaStream_t stream);
cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from,
                              size_t from_pitch, size_t width, size_t height,
                              cudaMemcpyKind kind, cudaStream_t stream);
cudaError_t cudaMemcpyBatchAsync(void* const* to, const void* const* from,
                                 const size_t* sizes, size_t count,
                                 cudaMemcpyAttributes* attributes,
                                 size_t* attribute_starts,
                                 size_t attribute_count, cudaStream_t stream);
cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width,
                              size_t height, cudaStream_t stream);
inline cudaError_t cudaMemsetAsync(void* to, int value, size_t size,
                                   cudaStream_t stream) {
  return cudaMemset2DAsync(to, size, value, size, 1, stream);
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event,
                                unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start,
                                 cudaEvent_t end);
cudaError_t cudaEventDestroy(cudaEvent_t event);
// Only graphs that are one line of kernels.
cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned flags);
cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* before, size_t count,
                                   const cudaKernelNodeParams* parameters);
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* built, cudaGraph_t graph,
                                 unsigned flags);
cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph);

namespace stand_in {

// Copies a kernel's arguments from their addresses, and gives one thread's
// work.
using Binder = std::function<std::function<void()>(void** addresses)>;

cudaError_t LoadKernel(const void* kernel, Binder binder, size_t shared_bytes);
cudaError_t Occupancy(int* blocks);
cudaError_t Launch(const cudaLaunchConfig_t& config, const void* kernel,
                   std::function<void()> thread);
void* SharedMemory();

}  // namespace stand_in

// A kernel can join a graph only after this, which learns its type.
template <typename... Parameters>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Parameters...),
                                 cudaFuncAttribute /*attribute*/,
                                 size_t bytes) {
  const auto bind = [kernel](void** addresses) -> std::function<void()> {
    return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return std::bind(kernel, *static_cast<Parameters*>(addresses[kIndex])...);
    }(std::index_sequence_for<Parameters...>());
  };
  return stand_in::LoadKernel(reinterpret_cast<void*>(kernel), bind, bytes);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks,
                                                          auto* /*kernel*/,
                                                          unsigned /*threads*/,
                                                          size_t /*shared*/) {
  return stand_in::Occupancy(blocks);
}

// The arguments are copied now.
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, auto* kernel,
                               const auto&... arguments) {
  return stand_in::Launch(*config, reinterpret_cast<void*>(kernel),
                          [=] { kernel(arguments...); });
}

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,google-explicit-constructor,performance-enum-size)

#endif  // TESTS_CUDA_STAND_IN_CUDA_RUNTIME_H_
