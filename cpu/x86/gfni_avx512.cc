// Byte-sliced GFNI, 64 blocks a vector: Ice Lake, Zen 4 and later.

#include "cpu/kernels.h"
#include "cpu/simd/make_kernel.h"
#include "cpu/x86/avx512.h"
#include "cpu/x86/gfni_field.h"

namespace sm4 {

constinit const Kernel kGfniAvx512 =
    simd::MakeFieldKernel<simd::GfniField<simd::Avx512>, simd::Avx512>();

}  // namespace sm4
