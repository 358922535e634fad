// Takes one batch at a time from Jobs to kernels, and its results back.

#ifndef CUDA_LAUNCHER_H_
#define CUDA_LAUNCHER_H_

#include <array>
#include <memory>
#include <optional>
#include <span>

#include "cuda/copy_list.h"
#include "cuda/job_table.h"
#include "cuda/kernels/kernels.h"
#include "cuda/resources.h"
#include "sm4/gpu/pinned_memory.h"

namespace sm4::gpu {

struct Variant {
  // Each batch is computed twice, by different thread blocks, from two uploads
  // of its table.
  bool checked = false;

  // Departures from a kernel's usual form, for benchmarks and checks.
  bool small_tables = false;
  EumTable eum_table = EumTable::kSharedS;
  // Zero keeps the usual. Only the S-table kernel takes other threads.
  uint32_t blocks = 0;
  uint32_t threads = 0;
  // If given, recorded on each side of the S-table kernel.
  std::array<cudaEvent_t, 2> around_cipher = {};
};

// A batch goes through Load, ListUploads, EnqueueKernels, EnqueueCompare if it
// is checked, EnqueueReport and Collect. The calls that use CUDA touch no Job.
// So if a device hangs, the Jobs can be taken from a thread that is stuck.
class Launcher {
 public:
  cudaError_t Init(const CipherOptions& options, const Variant& variant = {});

  // Inputs and outputs are on the device, and for a checked batch also at
  // `distances` from there. False if the Jobs are past the limits.
  [[nodiscard]] bool Load(std::span<const Job> jobs, Distances distances = {});

  // These copies must arrive before the kernels run.
  void ListUploads(CopyList& copies) const;
  cudaError_t EnqueueKernels(cudaStream_t stream);
  // The batch passes only if these bytes on the device are equal.
  cudaError_t EnqueueCompare(const uint8_t* a, const uint8_t* b, size_t size,
                             cudaStream_t stream);
  // Also wipes the device's copies of the keys.
  cudaError_t EnqueueReport(cudaStream_t stream);
  // All of those steps, for a batch that is not checked.
  cudaError_t Enqueue(cudaStream_t stream);

  // Once the stream has drained. Sets the results, unless the batch failed its
  // check. Also wipes the host's copy of the keys.
  [[nodiscard]] bool Collect(std::span<Job> jobs);

  // For after an error.
  void WipeHost() { table_->Wipe(); }
  cudaError_t WipeDevice(cudaStream_t stream);

 private:
  // Which kernels a batch needs.
  struct Steps {
    bool counter = false;
    bool seals = false;
    bool opens = false;
    std::array<bool, kBlockModes> block_modes = {};
  };

  cudaError_t FitKernels();
  cudaError_t UploadLookupTables();
  cudaError_t BuildGraph(const Steps& steps, GraphExec& built) const;
  cudaError_t Launch(const Steps& steps, Sequence& sequence) const;
  cudaError_t LaunchCounterJobs(const Steps& steps, size_t copy,
                                Sequence& sequence) const;
  cudaError_t LaunchCipher(const Batch* batch, size_t copy,
                           Sequence& sequence) const;
  TableHead* head(size_t copy) const;
  size_t report_bytes() const;

  KernelChoice kernel_ = {};
  Variant variant_;
  Grid cipher_grid_;
  Grid hash_grid_;
  Grid compare_grid_;
  std::array<Grid, kBlockModes> block_grids_;

  std::shared_ptr<PinnedMemory> host_table_;
  // Each copy's Report and results, end to end.
  std::shared_ptr<PinnedMemory> reports_;
  DeviceBuffers device_tables_;
  DeviceBytes lookup_tables_;
  std::optional<JobTable> table_;
  // The kernels of a batch of only CTR and GCM, by whether it seals and whether
  // it opens. The S-table kernel has none, as its launches carry the keys.
  GraphExec graphs_[2][2];
  uint64_t bytes_compared_ = 0;
};

}  // namespace sm4::gpu

#endif  // CUDA_LAUNCHER_H_
