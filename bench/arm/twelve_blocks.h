#ifndef BENCH_ARM_TWELVE_BLOCKS_H_
#define BENCH_ARM_TWELVE_BLOCKS_H_

#include "sm4/backend.h"

namespace sm4d::bench {

// neon-tbl as Kwon et al. lay it out, with 12 blocks in registers, for
// comparison. Each stride of 64 blocks ends with a group of four.
const sm4::Backend& TwelveBlockBackend();

}  // namespace sm4d::bench

#endif  // BENCH_ARM_TWELVE_BLOCKS_H_
