#include "cuda/block_plan.h"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "cuda/operations.h"

namespace sm4::gpu {
namespace {

BlockMode ModeOf(Op op) {
  if (op == Op::kCbcDecrypt) return BlockMode::kCbc;
  if (!IsXts(op)) return BlockMode::kEcb;
  return op == Op::kXtsGbEncrypt || op == Op::kXtsGbDecrypt
             ? BlockMode::kXtsGb
             : BlockMode::kXtsIeee;
}

// What all the rows of a tile have in common.
auto GroupOf(const BlockJob& job) {
  return std::tuple(job.mode, job.key, job.decrypts);
}

}  // namespace

BlockJob ToBlockJob(const Job& job) {
  BlockJob out = {
      .input = job.input.data(),
      .output = job.output.data(),
      .blocks = static_cast<uint32_t>(job.input.size() / kBlockBytes),
      .mode = ModeOf(job.op),
      .decrypts = Decrypts(job.op)};
  if (out.mode != BlockMode::kEcb) {
    std::memcpy(&out.iv, job.iv.data(), kBlockBytes);
  }
  return out;
}

void PlanBlockJobs(std::span<BlockJob> jobs,
                   std::span<BlockBatch, kBlockModes> batches) {
  if (!std::ranges::is_sorted(jobs, {}, GroupOf)) {
    std::ranges::sort(jobs, {}, GroupOf);
  }
  uint32_t row = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    BlockJob& job = jobs[i];
    BlockBatch& batch = batches[static_cast<size_t>(job.mode)];
    ++batch.job_count;
    if (i == 0 || GroupOf(job) != GroupOf(jobs[i - 1])) {
      row = batch.tile_count * kTileRows;
    }
    job.first_row = row;
    row += (job.blocks + kWarpLanes - 1) / kWarpLanes;
    batch.tile_count = (row + kTileRows - 1) / kTileRows;
  }
}

}  // namespace sm4::gpu
