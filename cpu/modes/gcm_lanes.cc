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

// Writes the Job's text, and fills its lane of `hashed` with all that GHASH
// takes.
void CryptLane(const Job& job, size_t lane, const Row* keystream, Row* hashed) {
  const Bytes aad = job.aad;
  for (size_t i = 0; 16 * i < aad.size(); ++i) {
    (hashed++)->lanes[lane] = PaddedBlock(aad, i);
  }

  const Bytes text = TextOf(job);
  const std::span<uint8_t> out = job.output.first(text.size());
  const bool seals = Seals(job.op);
  const size_t whole = text.size() / 16;
  for (size_t i = 0; i < whole; ++i) {
    const auto before = Read<BlockVector>(&text[16 * i]);
    const auto after = before ^ Read<BlockVector>(&keystream[i].lanes[lane]);
    Write(after, &out[16 * i]);
    Write(seals ? after : before, &(hashed++)->lanes[lane]);
  }
  if (text.size() % 16 != 0) {
    const Block before = PaddedBlock(text, whole);
    PutBlock(before ^ keystream[whole].lanes[lane], out, whole);
    (hashed++)->lanes[lane] = seals ? PaddedBlock(out, whole) : before;
  }
  hashed->lanes[lane] = LengthsBlock(aad.size(), text.size());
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

  for (size_t lane = 0; lane < kLanes; ++lane) {
    rows[0].lanes[lane] = {};
    // The count stays below 256, so it is the last byte alone.
    constexpr BlockVector kOne = {0, uint64_t{1} << 56};
    const Block first =
        lane < jobs.size() ? NonceCounter(jobs[lane]->iv.data()) : Block{};
    auto counter = Read<BlockVector>(&first);
    for (size_t i = 0; i <= text_rows; ++i, counter += kOne) {
      Write(counter, &counters[i].lanes[lane]);
    }
  }
  workspace.EncryptRows(rows, 2 + text_rows);

  // Each lane's blocks end at the last row. Leading zeros leave GHASH at zero.
  for (size_t lane = 0; lane < kLanes; ++lane) {
    const size_t blocks = lane < jobs.size() ? HashedBlocks(*jobs[lane]) : 0;
    Row* next = hashed;
    while (next < hashed + hashed_rows - blocks) (next++)->lanes[lane] = {};
    if (blocks > 0) CryptLane(*jobs[lane], lane, counters + 1, next);
  }

  Row hashes;
  workspace.kernel().hash_rows(hash_keys, hashed, hashed_rows, hashes);
  for (size_t lane = 0; lane < jobs.size(); ++lane) {
    SettleTag(hashes.lanes[lane] ^ counters[0].lanes[lane], *jobs[lane]);
  }
}

}  // namespace sm4
