// For Arm CPUs without the crypto extensions: long messages are bitsliced, and
// short ones take TBL, which has the lower latency.

#include "cpu/arm/table_rounds.h"
#include "cpu/kernels.h"

namespace sm4 {

constinit const Kernel kNeonBitsliced =
    simd::MakeKernel<simd::WordLanes<simd::PlainRound<simd::TableSboxes>>,
                     simd::Bitsliced<simd::Neon>, simd::Neon>(4096);

}  // namespace sm4
