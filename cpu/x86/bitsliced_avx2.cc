// Bitsliced AVX2, 64 blocks at a time, with PCLMULQDQ for GHASH.

#include "cpu/kernels.h"
#include "cpu/simd/make_kernel.h"
#include "cpu/x86/avx2.h"
#include "cpu/x86/sse.h"

namespace sm4 {

constinit const Kernel kBitslicedAvx2 =
    simd::MakeBitslicedKernel<simd::Avx2, simd::Sse>();

}  // namespace sm4
