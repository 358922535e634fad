// The CBC-MAC under CMAC and CCM, for one message in each lane.

#ifndef CPU_MODES_CBC_MAC_H_
#define CPU_MODES_CBC_MAC_H_

#include <cstddef>

#include "cpu/modes/blocks.h"
#include "cpu/modes/workspace.h"

namespace sm4 {

// Runs under the workspace's lane keys. The message in a lane has length(lane)
// blocks, and block(lane, i) gives each.
Row CbcMacs(Workspace& workspace, size_t lanes, const auto& length,
            const auto& block) {
  size_t steps = 0;
  for (size_t lane = 0; lane < lanes; ++lane) {
    steps = std::max(steps, length(lane));
  }
  Row& chains = *workspace.Rows(1);
  chains = {};
  Row macs = {};
  for (size_t i = 0; i < steps; ++i) {
    for (size_t lane = 0; lane < lanes; ++lane) {
      if (i >= length(lane)) continue;
      chains.lanes[lane] = chains.lanes[lane] ^ block(lane, i);
    }
    workspace.EncryptRows(&chains, 1);
    for (size_t lane = 0; lane < lanes; ++lane) {
      if (i + 1 == length(lane)) macs.lanes[lane] = chains.lanes[lane];
    }
  }
  return macs;
}

}  // namespace sm4

#endif  // CPU_MODES_CBC_MAC_H_
