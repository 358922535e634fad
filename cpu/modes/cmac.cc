#include "cpu/modes/cmac.h"

namespace sm4 {

Block NextCmacSubkey(const Block& block) {
  const __uint128_t number = NumberOf(block);
  auto carry = static_cast<uint64_t>(static_cast<int64_t>(number >> 64) >> 63);
  asm("" : "+r"(carry));  // Or the compiler might branch on it.
  return BlockOf(number << 1 ^ (carry & 0x87));
}

void RunCmacLanes(Workspace& workspace, LaneJobs jobs) {
  const Row macs =
      Cmacs(workspace, jobs)([&](size_t lane) { return jobs[lane]->input; });
  for (size_t lane = 0; lane < jobs.size(); ++lane) {
    PutBlock(macs.lanes[lane], jobs[lane]->output, 0);
  }
}

}  // namespace sm4
