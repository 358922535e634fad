// Lays out XTS, CBC and ECB Jobs so that short ones share tiles.

#ifndef CUDA_BLOCK_PLAN_H_
#define CUDA_BLOCK_PLAN_H_

#include <array>
#include <span>

#include "cuda/kernels/block_batch.h"

namespace sm4::gpu {

// For each BlockMode.
using BlockPlan = std::array<BlockBatch, kBlockModes>;

// All but its keys and its place. The Job is valid, and whole blocks.
BlockJob ToBlockJob(const Job& job);

// Sorts the Jobs and gives each its place. The plan is for a copy of them at
// `on_device`.
BlockPlan PlanBlockJobs(std::span<BlockJob> jobs, BlockJob* on_device,
                        const Schedule* schedules);

}  // namespace sm4::gpu

#endif  // CUDA_BLOCK_PLAN_H_
