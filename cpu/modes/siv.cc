// SIV (RFC 5297), with one string of associated data.

#include <cstring>

#include "cpu/modes/cmac.h"
#include "cpu/modes/ctr_texts.h"

namespace sm4 {
namespace {

Bytes PlaintextOf(const Job& job) {
  return job.op == Op::kSivSeal ? job.input : job.output;
}

// Block `index` of `text`, whose last 16 bytes have `end` added.
Block WithEndAdded(Bytes text, size_t index, const Block& end) {
  const size_t left = text.size() - 16 * index;
  if (left >= 32) return PaddedBlock(text, index);
  Block spread[3] = {{}, end, {}};
  return PaddedBlock(text, index) ^ Read<Block>(BytesOf(spread) + (32 - left));
}

Row SyntheticIvs(Workspace& workspace, LaneJobs jobs) {
  Cmacs cmacs(workspace, jobs);
  static constexpr Block kZero = {};
  Row sums = cmacs([](size_t) { return Bytes(kZero.bytes); });
  const Row of_aads = cmacs([&](size_t lane) { return jobs[lane]->aad; });
  for (size_t lane = 0; lane < jobs.size(); ++lane) {
    sums.lanes[lane] = NextCmacSubkey(sums.lanes[lane]) ^ of_aads.lanes[lane];
  }
  const auto size = [&](size_t lane) {
    return std::max<size_t>(PlaintextOf(*jobs[lane]).size(), 16);
  };
  return cmacs(size, [&](size_t lane, size_t i) {
    const Bytes text = PlaintextOf(*jobs[lane]);
    if (text.size() >= 16) return WithEndAdded(text, i, sums.lanes[lane]);
    Block padded = {};
    CopyShort(text.data(), text.size(), padded.bytes);
    padded.bytes[text.size()] = 0x80;
    return padded ^ NextCmacSubkey(sums.lanes[lane]);
  });
}

// For the Jobs of that operation. The text moves first, since in place it
// would lie 16 bytes from its output.
[[gnu::noinline]] void CryptTexts(Workspace& workspace, LaneJobs jobs, Op op,
                                  const Row& ivs) {
  CtrTexts texts(workspace);
  for (size_t lane = 0; lane < jobs.size(); ++lane) {
    const Job& job = *jobs[lane];
    if (job.op != op) continue;
    const size_t size = PlaintextOf(job).size();
    const std::span<uint8_t> text = job.output.last(size);
    if (size > 0) std::memmove(text.data(), job.input.last(size).data(), size);
    Block counter = ivs.lanes[lane];
    MarkPublic(counter);
    counter.bytes[8] &= 0x7f;
    counter.bytes[12] &= 0x7f;
    texts.Add(*job.tweak_key, counter, text, text.data());
  }
  texts.Run();
}

}  // namespace

void RunSivLanes(Workspace& workspace, LaneJobs jobs) {
  workspace.NeedStack(sizeof(CtrTexts) + 8 * sizeof(Row));
  Row given = {};
  for (size_t lane = 0; lane < jobs.size(); ++lane) {
    if (jobs[lane]->op == Op::kSivOpen) {
      given.lanes[lane] = Read<Block>(jobs[lane]->input.data());
    }
  }
  CryptTexts(workspace, jobs, Op::kSivOpen, given);
  const Row ivs = SyntheticIvs(workspace, jobs);
  CryptTexts(workspace, jobs, Op::kSivSeal, ivs);
  for (size_t lane = 0; lane < jobs.size(); ++lane) {
    Job& job = *jobs[lane];
    if (job.op == Op::kSivSeal) {
      Write(ivs.lanes[lane], job.output.data());
    } else if (!Equal(ivs.lanes[lane], given.lanes[lane])) {
      Wipe(job.output.data(), job.output.size());
      job.result = Result::kAuthenticationFailed;
    }
  }
}

}  // namespace sm4
