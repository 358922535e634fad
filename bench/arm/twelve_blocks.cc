#include "bench/arm/twelve_blocks.h"

#include "cpu/arm/table_rounds.h"

namespace sm4d::bench {

const sm4::Backend& TwelveBlockBackend() {
  static constexpr sm4::Kernel kKernel = sm4::simd::MakeTableKernel<3>();
  static constexpr sm4::Backend kBackend = {"neon-tbl-12", 0, &kKernel};
  return kBackend;
}

}  // namespace sm4d::bench
