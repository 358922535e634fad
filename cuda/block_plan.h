// Lays out XTS, CBC and ECB Jobs so that short ones share tiles.

#ifndef CUDA_BLOCK_PLAN_H_
#define CUDA_BLOCK_PLAN_H_

#include <span>

#include "cuda/kernels/block_batch.h"

namespace sm4::gpu {

// All but its keys and its place. The Job is valid, and whole blocks.
BlockJob ToBlockJob(const Job& job);

// Sorts the Jobs by mode, gives each its place, and adds them to the counts of
// their modes' batches.
void PlanBlockJobs(std::span<BlockJob> jobs,
                   std::span<BlockBatch, kBlockModes> batches);

}  // namespace sm4::gpu

#endif  // CUDA_BLOCK_PLAN_H_
