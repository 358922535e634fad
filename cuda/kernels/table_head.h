// The start of a batch's job table. Kernels learn all about a batch from here,
// so their launches are the same for every batch.
//
// A checked batch has two copies of its table on the device, and is computed
// once from each.

#ifndef CUDA_KERNELS_TABLE_HEAD_H_
#define CUDA_KERNELS_TABLE_HEAD_H_

#include "cuda/kernels/batch.h"
#include "cuda/kernels/block_batch.h"

namespace sm4::gpu {

// The work of one computation.
struct Plan {
  Batch counter;
  BlockBatch blocks[kBlockModes];
};

// How far the second computation's text lies from the first's.
struct Distances {
  ptrdiff_t input = 0;
  ptrdiff_t output = 0;
};

// Both start at zero, so a check that did not run has not passed.
struct alignas(16) Report {
  // NOLINTNEXTLINE(google-runtime-int): atomicAdd takes no other.
  unsigned long long text_bytes_matched;
  size_t table_bytes_matched;
};

struct TableHead {
  // Each points into the copy of the table that has its number.
  Plan plans[2];
  // Of all that is uploaded: a multiple of 16.
  size_t bytes;
  // The DeviceJobs start here, and the BlockJobs follow them.
  size_t jobs_at;
  size_t job_count;
  Distances distances;
  // Batch::results follows it, and they are downloaded together.
  Report report;
};

// So one loop can move the text of either kind.
static_assert(sizeof(BlockJob) == sizeof(DeviceJob) &&
              offsetof(BlockJob, input) == offsetof(DeviceJob, input) &&
              offsetof(BlockJob, output) == offsetof(DeviceJob, output));

}  // namespace sm4::gpu

#endif  // CUDA_KERNELS_TABLE_HEAD_H_
