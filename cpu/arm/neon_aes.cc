// Byte-sliced AESE, 16 blocks a vector: most 64-bit Arm CPUs.

#include "cpu/arm/neon.h"
#include "cpu/kernels.h"
#include "cpu/simd/aes_field.h"
#include "cpu/simd/make_kernel.h"

namespace sm4 {

constinit const Kernel kNeonAes =
    simd::MakeFieldKernel<simd::AesField<simd::NeonCrypto>, simd::NeonCrypto>();

}  // namespace sm4
