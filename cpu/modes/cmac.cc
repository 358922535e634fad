// CMAC (NIST SP 800-38B).

#include <algorithm>

#include "cpu/modes/blocks.h"
#include "cpu/modes/cbc_mac.h"
#include "cpu/modes/modes.h"

namespace sm4 {

Block NextCmacSubkey(const Block& block) {
  const __uint128_t number = NumberOf(block);
  auto carry = static_cast<uint64_t>(static_cast<int64_t>(number >> 64) >> 63);
  asm("" : "+r"(carry));  // Or the compiler might branch on it.
  return BlockOf(number << 1 ^ (carry & 0x87));
}

void RunCmacLanes(Workspace& workspace, LaneJobs jobs) {
  CbcMacs macs_of(workspace, jobs);
  Row encrypted_zeros = {};
  macs_of.Encrypt(encrypted_zeros);

  const auto length = [&](size_t lane) {
    return std::max<size_t>(1, BlocksIn(jobs[lane]->input.size()));
  };
  const auto block = [&](size_t lane, size_t i) {
    const Bytes text = jobs[lane]->input;
    Block next = text.empty() ? Block{} : PaddedBlock(text, i);
    if (i + 1 < length(lane)) return next;
    const Block subkey = NextCmacSubkey(encrypted_zeros.lanes[lane]);
    const size_t filled = text.size() - 16 * i;
    if (filled == 16) return next ^ subkey;
    next.bytes[filled] = 0x80;
    return next ^ NextCmacSubkey(subkey);
  };
  const Row macs = macs_of(length, block);
  for (size_t lane = 0; lane < jobs.size(); ++lane) {
    PutBlock(macs.lanes[lane], jobs[lane]->output, 0);
  }
}

}  // namespace sm4
