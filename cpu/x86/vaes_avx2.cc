// Byte-sliced VAES, 32 blocks a vector: Zen 3.

#include "cpu/kernels.h"
#include "cpu/simd/aes_field.h"
#include "cpu/simd/make_kernel.h"
#include "cpu/x86/avx2.h"

namespace sm4 {

constinit const Kernel kVaesAvx2 =
    simd::MakeFieldKernel<simd::AesField<simd::Avx2>, simd::Avx2>();

}  // namespace sm4
