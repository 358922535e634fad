// The CBC-MAC under CMAC and CCM.

#ifndef CPU_MODES_CBC_MAC_H_
#define CPU_MODES_CBC_MAC_H_

#include <algorithm>
#include <cstddef>

#include "cpu/modes/blocks.h"
#include "cpu/modes/workspace.h"

namespace sm4 {

// Several messages take a lane each, under their Jobs' keys. One goes as a
// chain.
class CbcMacs {
 public:
  CbcMacs(Workspace& workspace, LaneJobs jobs)
      : workspace_(workspace), jobs_(jobs) {
    if (jobs.size() > 1) workspace.UseLaneKeys(jobs);
  }

  // One block for each Job.
  void Encrypt(Row& row) {
    if (jobs_.size() > 1) return workspace_.EncryptRows(&row, 1);
    row.lanes[0] = workspace_.CipherFor(*jobs_[0]->key).Encrypt(row.lanes[0]);
  }

  // The message in a lane has length(lane) blocks, and block(lane, i) gives
  // each.
  Row operator()(const auto& length, const auto& block) {
    Row macs = {};
    if (jobs_.size() > 1) {
      InLanes(length, block, macs);
    } else {
      AsChain(length(0), block, macs.lanes[0]);
    }
    return macs;
  }

 private:
  void InLanes(const auto& length, const auto& block, Row& macs) {
    const size_t lanes = jobs_.size();
    size_t steps = 0;
    for (size_t lane = 0; lane < lanes; ++lane) {
      steps = std::max(steps, length(lane));
    }
    Row& chains = *workspace_.Rows(1);
    chains = {};
    for (size_t i = 0; i < steps; ++i) {
      for (size_t lane = 0; lane < lanes; ++lane) {
        if (i >= length(lane)) continue;
        chains.lanes[lane] = chains.lanes[lane] ^ block(lane, i);
      }
      workspace_.EncryptRows(&chains, 1);
      for (size_t lane = 0; lane < lanes; ++lane) {
        if (i + 1 == length(lane)) macs.lanes[lane] = chains.lanes[lane];
      }
    }
  }

  void AsChain(size_t length, const auto& block, Block& mac) {
    const RoundKeys& keys =
        workspace_.CipherFor(*jobs_[0]->key).round_keys(Direction::kEncrypt);
    Block* gathered = workspace_.Blocks(std::min(length, kStrideBlocks));
    for (size_t first = 0; first < length; first += kStrideBlocks) {
      const size_t count = std::min(length - first, kStrideBlocks);
      for (size_t i = 0; i < count; ++i) gathered[i] = block(0, first + i);
      workspace_.kernel().chain_blocks(keys, Feedback::kCbc, mac,
                                       BytesOf(gathered), BytesOf(gathered),
                                       count);
    }
  }

  Workspace& workspace_;
  LaneJobs jobs_;
};

}  // namespace sm4

#endif  // CPU_MODES_CBC_MAC_H_
