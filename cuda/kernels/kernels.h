// The steps of a batch. Each Launch function enqueues on `stream` and returns
// without waiting.
//
// Memory: all that the batch points to stays valid until `stream` drains.
// Timing: but for the table kernels, no branch or address depends on a key or
//   on data. Lengths, and each Job's result, are public.
// Errors: launch failures only. A fault in a kernel surfaces on `stream`.

#ifndef CUDA_KERNELS_KERNELS_H_
#define CUDA_KERNELS_KERNELS_H_

#include <span>

#include "cuda/kernels/batch.h"
#include "cuda/kernels/block_batch.h"

namespace sm4::gpu {

// The most that a kernel launches. It spreads any batch over any grid.
struct Grid {
  uint32_t blocks = 0;
  uint32_t threads = 0;
  uint32_t shared_bytes = 0;
};

// Bytes of device memory that LaunchPlan needs.
size_t PlanScratchBytes(size_t max_jobs);
// Fills in the plan. `grouped` says that the Jobs are in order of key already.
cudaError_t LaunchPlan(const Batch& batch, bool grouped,
                       std::span<uint8_t> scratch, cudaStream_t stream);
// Copies each Job's result to Batch::results.
cudaError_t LaunchGather(const Batch& batch, cudaStream_t stream);

// The Fit functions load a kernel, and find the grid that fills the device.
cudaError_t FitBitsliced(Grid& grid);
cudaError_t LaunchBitsliced(const Batch& batch, Grid grid, cudaStream_t stream);

// XTS, CBC and ECB, which are always bitsliced.
cudaError_t FitBlockMode(BlockMode mode, Grid& grid);
cudaError_t LaunchBlockMode(BlockMode mode, const BlockBatch& batch, Grid grid,
                            cudaStream_t stream);

// The S-box, and for each byte of a word the S-box and the linear layer in one.
struct Tables {
  uint8_t s[256];
  uint32_t t[4][256];
};
const Tables& HostTables();

// Takes 128 KiB of tables if the device has room, unless `small`; else 64 KiB.
cudaError_t FitTTable(bool small, Grid& grid);
// `tables` is a copy of HostTables on the device.
cudaError_t LaunchTTable(const Batch& batch, const Tables* tables, Grid grid,
                         cudaStream_t stream);

// The three designs that Eum et al. compare.
enum class EumTable : uint8_t { kSharedS, kGlobalS, kGlobalT };
cudaError_t FitSTable(Grid& grid);
// `schedules` is the host's copy of the batch's. They go in the launch's
// parameters, and so into constant memory.
cudaError_t LaunchEum(const Batch& batch, EumTable table, const Tables* tables,
                      const Schedule* schedules, Grid grid,
                      cudaStream_t stream);

cudaError_t FitGcm(Grid& grid);
// Makes the hash keys, and each GCM Job's counter and state.
cudaError_t LaunchGcmStart(const Batch& batch, cudaStream_t stream);
// Hashes the ciphertext of the Jobs in `mode`, and writes or checks their tags.
cudaError_t LaunchGcmTags(const Batch& batch, Mode mode, Grid grid,
                          cudaStream_t stream);

}  // namespace sm4::gpu

#endif  // CUDA_KERNELS_KERNELS_H_
