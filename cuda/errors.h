#ifndef CUDA_ERRORS_H_
#define CUDA_ERRORS_H_

#include <cuda_runtime.h>

// Returns from the calling function if a call that gives cudaError_t fails.
#define SM4_GPU_TRY(...)                            \
  do {                                              \
    const cudaError_t sm4_error = (__VA_ARGS__);    \
    if (sm4_error != cudaSuccess) return sm4_error; \
  } while (false)

#endif  // CUDA_ERRORS_H_
