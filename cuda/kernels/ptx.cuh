// What the kernels need that only nvcc can say.

#ifndef CUDA_KERNELS_PTX_CUH_
#define CUDA_KERNELS_PTX_CUH_

#include <cuda_runtime.h>

#include <cstdint>

#define SM4_GPU_UNROLL _Pragma("unroll")
#define SM4_GPU_NO_UNROLL _Pragma("unroll 1")

namespace sm4::gpu {

// Each bit of the result is bit 4a + 2b + c of `kTable`.
template <uint8_t kTable>
__device__ __forceinline__ uint32_t Lop3(uint32_t a, uint32_t b, uint32_t c) {
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, %4;"
      : "=r"(result)
      : "r"(a), "r"(b), "r"(c), "n"(int{kTable}));
  return result;
}

// The compiler would otherwise widen the factors first, and lose track of it.
__device__ __forceinline__ uint64_t Multiply(uint32_t a, uint32_t b) {
  uint64_t product;
  asm("mul.wide.u32 %0, %1, %2;" : "=l"(product) : "r"(a), "r"(b));
  return product;
}

// Tells the compiler that this is not shared or local memory.
template <typename T>
__device__ __forceinline__ T* Global(T* address) {
  __builtin_assume(__isGlobal(address));
  return address;
}

__device__ __forceinline__ void Prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}

// As much as the launch asked for.
template <typename T>
__device__ __forceinline__ T* SharedMemory() {
  extern __shared__ uint4 shared_memory[];
  return reinterpret_cast<T*>(shared_memory);
}

}  // namespace sm4::gpu

#endif  // CUDA_KERNELS_PTX_CUH_
