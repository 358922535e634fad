// Byte-sliced AES-NI, each vector's halves in turn: Haswell to Zen 2.

#include "cpu/kernels.h"
#include "cpu/simd/aes_field.h"
#include "cpu/simd/make_kernel.h"
#include "cpu/x86/avx2.h"
#include "cpu/x86/sse.h"

namespace sm4 {

constinit const Kernel kAesniAvx2 =
    simd::MakeFieldKernel<simd::AesField<simd::Avx2>, simd::Sse,
                          simd::AesField<simd::Sse>>();

}  // namespace sm4
