// The modes of operation. Each takes valid Jobs whose result is kOk, and
// changes a result only when a tag fails.

#ifndef CPU_MODES_MODES_H_
#define CPU_MODES_MODES_H_

#include <cstddef>

#include "cpu/kernel.h"
#include "cpu/modes/workspace.h"
#include "sm4/job.h"

namespace sm4 {

void RunCtr(Workspace& workspace, Job& job);
bool CtrFitsLane(const Job& job);
// Each Job must fit a lane.
void RunCtrLanes(Workspace& workspace, LaneJobs jobs);

void RunGcm(Workspace& workspace, Job& job);
bool GcmFitsLane(const Job& job);
// Each Job must fit a lane.
void RunGcmLanes(Workspace& workspace, LaneJobs jobs);

// A CBC-MAC takes one block at a time, so these always run in lanes.
void RunCmacLanes(Workspace& workspace, LaneJobs jobs);
void RunCcmLanes(Workspace& workspace, LaneJobs jobs);

// All the Jobs have one tweak key, and share one pass to encrypt their tweaks.
void RunXts(Workspace& workspace, LaneJobs jobs);

// CBC decryption, and ECB either way.
void RunBlockMode(Workspace& workspace, Job& job);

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
