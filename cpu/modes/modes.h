// The modes of operation. Each takes valid Jobs whose result is kOk, and
// changes a result only when a tag fails.

#ifndef CPU_MODES_MODES_H_
#define CPU_MODES_MODES_H_

#include <algorithm>
#include <cstddef>

#include "cpu/kernel.h"
#include "cpu/modes/blocks.h"
#include "cpu/modes/workspace.h"
#include "sm4/job.h"

namespace sm4 {

void RunCtr(Workspace& workspace, Job& job);
// A kernel counts in 32 bits, so the stride in which those wrap has to go
// loose.
inline size_t StridesBeforeCarry(uint32_t counter, size_t bytes) {
  return std::min(bytes / kStrideBytes,
                  ((size_t{1} << 32) - counter) / kStrideBlocks);
}
bool CtrFitsLane(const Job& job);
// Each Job must fit a lane.
void RunCtrLanes(Workspace& workspace, LaneJobs jobs);

void RunGcm(Workspace& workspace, Job& job);
// J0. Unless the IV has 12 bytes it depends on H, so it is secret.
Block TagCounter(Cipher& cipher, Bytes iv);
bool GcmFitsLane(const Job& job);
// Each Job must fit a lane.
void RunGcmLanes(Workspace& workspace, LaneJobs jobs);

// A CBC-MAC takes one block at a time, so these run in lanes at any length.
void RunCmacLanes(Workspace& workspace, LaneJobs jobs);
void RunCcmLanes(Workspace& workspace, LaneJobs jobs);
void RunSivLanes(Workspace& workspace, LaneJobs jobs);
void RunFf1Lanes(Workspace& workspace, LaneJobs jobs);
Result ValidateFf1(const Job& job);

void RunHmacLanes(Workspace& workspace, LaneJobs jobs);

// All the Jobs have one tweak key, and share one pass to encrypt their tweaks.
void RunXts(Workspace& workspace, LaneJobs jobs);

// CBC and CFB decryption, and ECB either way.
void RunBlockMode(Workspace& workspace, Job& job);
// The same on whole blocks, which leaves in `iv` that of the next block. CBC
// and CFB need ScratchBlocksFor(in.size()) of `scratch`.
void CryptWholeBlocks(Cipher& cipher, Op op, Block& iv, Bytes in, uint8_t* out,
                      Block* scratch);

constexpr size_t ScratchBlocksFor(size_t bytes) {
  return 1 + std::min(bytes / 16, kMaxCryptStrides * kStrideBlocks);
}

// CBC and CFB encryption, and OFB.
void RunSerialModes(Workspace& workspace, LaneJobs jobs);

constexpr Feedback FeedbackOf(Op op) {
  if (op == Op::kCbcEncrypt) return Feedback::kCbc;
  return op == Op::kOfb ? Feedback::kOfb : Feedback::kCfb;
}

// CMAC's step from E(0) to its first subkey, and from that to its second.
Block NextCmacSubkey(const Block& block);

// Lanes take as long for one Job as for all of them. Alone, a Job waits on its
// key and its rounds for about as long as this many blocks take.
inline bool LanesPay(size_t jobs, size_t longest_text_bytes) {
  constexpr size_t kSetUpBlocks = 40;
  const size_t blocks = longest_text_bytes / 16;
  return jobs * (blocks + kSetUpBlocks) >= kLanes * (blocks + 4);
}

}  // namespace sm4

#endif  // CPU_MODES_MODES_H_
