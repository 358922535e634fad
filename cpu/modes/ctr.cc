// CTR with a 128-bit big-endian counter.

#include <algorithm>

#include "cpu/modes/blocks.h"
#include "cpu/modes/modes.h"

namespace sm4 {
namespace {

__uint128_t FirstCounter(const Job& job) {
  return NumberOf(Read<Block>(job.iv.data())) + job.offset / 16;
}

// For at most a stride, starting `skip` bytes into its first block.
void CryptLoose(Workspace& workspace, Cipher& cipher, __uint128_t counter,
                size_t skip, Bytes in, uint8_t* out) {
  const size_t blocks = BlocksIn(skip + in.size());
  Block* keystream = workspace.Blocks(blocks + 1);
  for (size_t i = 0; i < blocks; ++i) keystream[i] = BlockOf(counter + i);
  workspace.kernel().crypt_blocks(cipher.round_keys(Direction::kEncrypt),
                                  BytesOf(keystream), BytesOf(keystream),
                                  blocks);
  if (skip != 0) {
    std::memmove(keystream, BytesOf(keystream) + skip, in.size());
  }
  AddKeystream(keystream, 1, in, out);
}

}  // namespace

void RunCtr(Workspace& workspace, Job& job) {
  Cipher& cipher = workspace.CipherFor(*job.key);
  __uint128_t counter = FirstCounter(job);
  size_t skip = job.offset % 16;
  Bytes in = job.input;
  uint8_t* out = job.output.data();
  while (!in.empty()) {
    const size_t strides = StridesBeforeCarry(counter, in.size());
    size_t size = 0;
    if (skip == 0 && strides > 0) {
      size = strides * kStrideBytes;
      workspace.kernel().ctr_strides(cipher.stride_key(Direction::kEncrypt),
                                     BlockOf(counter), in.data(), out, strides);
    } else {
      size = strides > 0 ? 16 - skip : std::min(in.size(), kStrideBytes - skip);
      CryptLoose(workspace, cipher, counter, skip, in.first(size), out);
    }
    counter += (skip + size) / 16;
    skip = 0;
    in = in.subspan(size);
    out += size;
  }
}

bool CtrFitsLane(const Job& job) {
  return job.offset % 16 == 0 && job.input.size() <= 16 * kMaxLaneTextBlocks;
}

void RunCtrLanes(Workspace& workspace, LaneJobs jobs) {
  size_t count = 0;
  for (const Job* job : jobs) {
    count = std::max(count, BlocksIn(job->input.size()));
  }
  workspace.UseLaneKeys(jobs);
  Row* rows = workspace.Rows(count);
  for (size_t lane = 0; lane < kLanes; ++lane) {
    const __uint128_t first =
        lane < jobs.size() ? FirstCounter(*jobs[lane]) : 0;
    for (size_t i = 0; i < count; ++i) rows[i].lanes[lane] = BlockOf(first + i);
  }
  workspace.EncryptRows(rows, count);
  for (size_t lane = 0; lane < jobs.size(); ++lane) {
    AddKeystream(&rows[0].lanes[lane], kLanes, jobs[lane]->input,
                 jobs[lane]->output.data());
  }
}

}  // namespace sm4
