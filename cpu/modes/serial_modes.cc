// CBC and CFB encryption, and OFB. Each block waits for the one before, so only
// other messages can fill the vectors.

#include <algorithm>
#include <array>

#include "cpu/modes/blocks.h"
#include "cpu/modes/modes.h"

namespace sm4 {
namespace {

// From block `first` on, given the state there.
void FinishAsChain(Workspace& workspace, Job& job, Block state, size_t first) {
  Cipher& cipher = workspace.CipherFor(*job.key);
  const Bytes in = job.input.subspan(16 * first);
  uint8_t* out = job.output.data() + 16 * first;
  const size_t whole = in.size() / 16 * 16;
  workspace.kernel().chain_blocks(cipher.round_keys(Direction::kEncrypt),
                                  FeedbackOf(job.op), state, in.data(), out,
                                  whole / 16);
  if (whole == in.size()) return;
  const Block keystream = cipher.Encrypt(state);
  AddKeystream(&keystream, 1, in.subspan(whole), out + whole);
}

}  // namespace

void RunSerialModes(Workspace& workspace, LaneJobs jobs) {
  Row& states = *workspace.Rows(1);
  states = {};
  std::array<size_t, kLanes> lengths = {};
  // Lanes run while two are busy, and the longest message ends as a chain.
  size_t longest = 0;
  size_t steps = 0;
  for (size_t lane = 0; lane < jobs.size(); ++lane) {
    states.lanes[lane] = Read<Block>(jobs[lane]->iv.data());
    lengths[lane] = BlocksIn(jobs[lane]->input.size());
    if (lane > 0) {
      steps = std::max(steps, std::min(lengths[lane], lengths[longest]));
    }
    if (lengths[lane] > lengths[longest]) longest = lane;
  }

  if (steps > 0) workspace.UseLaneKeys(jobs);
  for (size_t i = 0; i < steps; ++i) {
    for (size_t lane = 0; lane < jobs.size(); ++lane) {
      if (i >= lengths[lane] || jobs[lane]->op != Op::kCbcEncrypt) continue;
      states.lanes[lane] =
          states.lanes[lane] ^ Read<Block>(&jobs[lane]->input[16 * i]);
    }
    workspace.EncryptRows(&states, 1);
    for (size_t lane = 0; lane < jobs.size(); ++lane) {
      if (i >= lengths[lane]) continue;
      const Job& job = *jobs[lane];
      Block output = states.lanes[lane];
      if (job.op != Op::kCbcEncrypt) {
        output = output ^ PaddedBlock(job.input, i);
      }
      if (job.op == Op::kCfbEncrypt) states.lanes[lane] = output;
      PutBlock(output, job.output, i);
    }
  }
  if (lengths[longest] > steps) {
    FinishAsChain(workspace, *jobs[longest], states.lanes[longest], steps);
  }
}

}  // namespace sm4
