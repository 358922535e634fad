// Stands in for the header of the same path.

#ifndef CUDA_KERNELS_PTX_CUH_
#define CUDA_KERNELS_PTX_CUH_

#include <cuda_runtime.h>

#define SM4_GPU_UNROLL
#define SM4_GPU_NO_UNROLL

namespace sm4::gpu {

template <uint8_t kTable>
[[gnu::always_inline]] inline uint32_t Lop3(uint32_t a, uint32_t b,
                                            uint32_t c) {
  const uint32_t of_c[] = {0, ~c, c, ~0u};
  const uint32_t a_clear =
      (~b & of_c[kTable & 3]) | (b & of_c[kTable >> 2 & 3]);
  const uint32_t a_set = (~b & of_c[kTable >> 4 & 3]) | (b & of_c[kTable >> 6]);
  return (~a & a_clear) | (a & a_set);
}

inline uint64_t Multiply(uint32_t a, uint32_t b) { return uint64_t{a} * b; }

template <typename T>
T* Global(T* address) {
  return address;
}

// A real read, so that AddressSanitizer checks the address.
inline void Prefetch(const void* address) {
  [[maybe_unused]] const char byte =
      *static_cast<const volatile char*>(address);
}

template <typename T>
T* SharedMemory() {
  return static_cast<T*>(stand_in::SharedMemory());
}

}  // namespace sm4::gpu

#endif  // CUDA_KERNELS_PTX_CUH_
