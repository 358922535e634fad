// The S-box by TBL and TBX, 16 blocks at a time, after Guo.

#include "cpu/arm/table_rounds.h"
#include "cpu/kernels.h"

namespace sm4 {

constinit const Kernel kNeonTbl = simd::MakeTableKernel<4>();

}  // namespace sm4
