// The steps of a batch. Each Launch function adds to a Sequence, and returns
// without waiting.
//
// Memory: batches, tables and text are on the device, and stay valid until the
//   kernels have run.
// Timing: but for the table kernels, no branch or address depends on a key or
//   on data. Lengths, and each Job's result, are public.
// Errors: launch failures only. A fault in a kernel surfaces on its stream.

#ifndef CUDA_KERNELS_KERNELS_H_
#define CUDA_KERNELS_KERNELS_H_

#include <span>

#include "cuda/kernels/table_head.h"

namespace sm4::gpu {

// A kernel spreads any batch over any grid.
struct Grid {
  uint32_t blocks = 0;
  uint32_t threads = 0;
  uint32_t shared_bytes = 0;
};

// Kernels that run one after another: in `graph` if there is one, and else on
// `stream`.
struct Sequence {
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t last = nullptr;
};

// The Fit functions load a kernel, and find the grid that fills the device.
cudaError_t FitBitsliced(Grid& grid);
cudaError_t LaunchBitsliced(const Batch* batch, Grid grid, Sequence& sequence);

// XTS, CBC and ECB, which are always bitsliced.
cudaError_t FitBlockMode(BlockMode mode, Grid& grid);
cudaError_t LaunchBlockMode(BlockMode mode, const BlockBatch* batch, Grid grid,
                            Sequence& sequence);

// The S-box, and for each byte of a word the S-box and the linear layer in one.
struct Tables {
  uint8_t s[256];
  uint32_t t[4][256];
};
const Tables& HostTables();

// Takes 128 KiB of tables if the device has room, unless `small`; else 64 KiB.
cudaError_t FitTTable(bool small, Grid& grid);
// `tables` is a copy of HostTables on the device.
cudaError_t LaunchTTable(const Batch* batch, const Tables* tables, Grid grid,
                         Sequence& sequence);

// The three designs that Eum et al. compare.
enum class EumTable : uint8_t { kSharedS, kGlobalS, kGlobalT };
cudaError_t FitSTable(Grid& grid);
// `schedules` is the host's copy of the batch's. They go in the launch's
// parameters, and so into constant memory.
cudaError_t LaunchEum(const Batch* batch, EumTable table, const Tables* tables,
                      std::span<const Schedule> schedules, Grid grid,
                      Sequence& sequence);

cudaError_t FitGcm(Grid& grid);
// Makes the hash keys, and each GCM Job's counter and state.
cudaError_t LaunchGcmStart(const Batch* batch, Grid grid, Sequence& sequence);
// Hashes the ciphertext of the Jobs in `mode`, and writes or checks their tags.
cudaError_t LaunchGcmTags(const Batch* batch, Mode mode, Grid grid,
                          Sequence& sequence);

cudaError_t FitCompare(Grid& grid);
// If the two copies of a table agree, says so in the first one's Report, and
// points the second one's Jobs at their own text. If not, empties both plans,
// so that no kernel follows a spoiled address.
cudaError_t LaunchCompareTables(TableHead* first, TableHead* second,
                                Sequence& sequence);
// Adds `size` to the Report's count, or less if `a` and `b` differ.
cudaError_t LaunchCompareText(const uint8_t* a, const uint8_t* b, size_t size,
                              Report* report, Grid grid, Sequence& sequence);

}  // namespace sm4::gpu

#endif  // CUDA_KERNELS_KERNELS_H_
