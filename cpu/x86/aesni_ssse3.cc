// Byte-sliced AES-NI, 16 blocks a vector: CPUs without AVX2.

#include "cpu/kernels.h"
#include "cpu/simd/aes_field.h"
#include "cpu/simd/make_kernel.h"
#include "cpu/x86/sse.h"

namespace sm4 {

constinit const Kernel kAesniSsse3 =
    simd::MakeFieldKernel<simd::AesField<simd::Sse>, simd::Sse>();

}  // namespace sm4
