// GCM for many short messages at once, each in a lane with its own key. Key
// derivation, the key schedule, the cipher and GHASH all run across the lanes.

#include <algorithm>

#include "cpu/modes/blocks.h"
#include "cpu/modes/gcm_blocks.h"
#include "cpu/modes/modes.h"

namespace sm4 {
namespace {

void UseKeysOrSubkeys(Workspace& workspace, LaneJobs jobs) {
  Row keys = workspace.UseLaneKeys(jobs);
  if (std::ranges::none_of(jobs, Derives, &Job::op)) return;

  // The CMAC of one whole block is one encryption, once E(0) is known.
  Row& row = *workspace.Rows(1);
  row = {};
  const auto expanded = [](const Job* job) { return job->key->schedule(); };
  if (std::ranges::all_of(jobs, expanded)) {
    for (size_t lane = 0; lane < jobs.size(); ++lane) {
      row.lanes[lane] = expanded(jobs[lane])->encrypted_zero;
    }
  } else {
    workspace.EncryptRows(&row, 1);
  }
  for (size_t lane = 0; lane < jobs.size(); ++lane) {
    if (!Derives(jobs[lane]->op)) continue;
    row.lanes[lane] = NextCmacSubkey(row.lanes[lane]) ^
                      Read<Block>(jobs[lane]->derivation.data());
  }
  workspace.EncryptRows(&row, 1);
  for (size_t lane = 0; lane < jobs.size(); ++lane) {
    if (Derives(jobs[lane]->op)) keys.lanes[lane] = row.lanes[lane];
  }
  workspace.UseLaneKeys(keys);
}

size_t HashedBlocks(const Job& job) {
  return BlocksIn(job.aad.size()) + BlocksIn(TextOf(job).size()) + 1;
}

// Copies `piece` into one lane of the rows from `rows` on, and returns their
// end.
Row* PutInLane(Bytes piece, size_t lane, Row* rows) {
  for (size_t i = 0; 16 * i < piece.size(); ++i) {
    (rows++)->lanes[lane] = PaddedBlock(piece, i);
  }
  return rows;
}

}  // namespace

bool GcmFitsLane(const Job& job) {
  return job.iv.size() == kGcmNonceBytes &&
         job.aad.size() <= 16 * kMaxLaneAadBlocks &&
         TextOf(job).size() <= 16 * kMaxLaneTextBlocks;
}

void RunGcmLanes(Workspace& workspace, LaneJobs jobs) {
  UseKeysOrSubkeys(workspace, jobs);

  size_t text_rows = 0;
  size_t hashed_rows = 0;
  for (const Job* job : jobs) {
    text_rows = std::max(text_rows, BlocksIn(TextOf(*job).size()));
    hashed_rows = std::max(hashed_rows, HashedBlocks(*job));
  }
  Row* const rows = workspace.Rows(2 + text_rows + hashed_rows);
  const Row& hash_keys = rows[0];
  Row* const counters = rows + 1;
  Row* const hashed = counters + 1 + text_rows;

  rows[0] = {};
  for (size_t lane = 0; lane < kLanes; ++lane) {
    const Block first =
        lane < jobs.size() ? NonceCounter(jobs[lane]->iv.data()) : Block{};
    for (size_t i = 0; i <= text_rows; ++i) {
      // The count stays below 256, so it is the last byte alone.
      counters[i].lanes[lane] = first;
      counters[i].lanes[lane].bytes[15] = i + 1;
    }
  }
  workspace.EncryptRows(rows, 2 + text_rows);

  // Each lane's blocks end at the last row. Leading zeros leave GHASH at zero.
  std::fill_n(hashed, hashed_rows, Row{});
  for (size_t lane = 0; lane < jobs.size(); ++lane) {
    const Job& job = *jobs[lane];
    const Bytes text = TextOf(job);
    Row* next =
        PutInLane(job.aad, lane, hashed + hashed_rows - HashedBlocks(job));
    if (!Seals(job.op)) next = PutInLane(text, lane, next);
    AddKeystream(&counters[1].lanes[lane], kLanes, text, job.output.data());
    if (Seals(job.op)) {
      next = PutInLane(job.output.first(text.size()), lane, next);
    }
    next->lanes[lane] = LengthsBlock(job.aad.size(), text.size());
  }

  Row hashes;
  workspace.kernel().hash_rows(hash_keys, hashed, hashed_rows, hashes);
  for (size_t lane = 0; lane < jobs.size(); ++lane) {
    SettleTag(hashes.lanes[lane] ^ counters[0].lanes[lane], *jobs[lane]);
  }
}

}  // namespace sm4
