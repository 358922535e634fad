// Byte-sliced GFNI, 32 blocks a vector: Alder Lake and other CPUs that have
// GFNI but no AVX-512.

#include "cpu/kernels.h"
#include "cpu/simd/make_kernel.h"
#include "cpu/x86/avx2.h"
#include "cpu/x86/gfni_field.h"

namespace sm4 {

constinit const Kernel kGfniAvx2 =
    simd::MakeFieldKernel<simd::GfniField<simd::Avx2>, simd::Avx2>();

}  // namespace sm4
