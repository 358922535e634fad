// Takes one batch at a time from Jobs to kernels, and its results back.

#ifndef CUDA_LAUNCHER_H_
#define CUDA_LAUNCHER_H_

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "cuda/block_plan.h"
#include "cuda/kernels/kernels.h"
#include "cuda/operations.h"
#include "cuda/resources.h"
#include "sm4/gpu/device_cipher.h"
#include "sm4/gpu/pinned_memory.h"

namespace sm4::gpu {

// Departures from a kernel's usual form, for benchmarks and checks.
struct Variant {
  bool small_tables = false;
  EumTable eum_table = EumTable::kSharedS;
  // Zero keeps the usual. Only the S-table kernel takes other threads.
  uint32_t blocks = 0;
  uint32_t threads = 0;
  // If given, recorded on each side of CTR's kernel.
  std::array<cudaEvent_t, 2> around_cipher = {};
};

// Of CipherOptions::max_iv_and_aad_bytes.
inline size_t ExtraBytesOf(const Job& job) {
  return IsGcm(job.op) ? job.iv.size() + job.aad.size() : 0;
}

// Only Init and Enqueue call CUDA, and they touch no Job. So if a device hangs,
// the Jobs can be taken from a thread that is stuck.
class Launcher {
 public:
  ~Launcher() { WipeHost(); }

  cudaError_t Init(const CipherOptions& options, const Variant& variant = {});

  // Inputs and outputs are on the device. False if the Jobs are past the
  // limits.
  [[nodiscard]] bool Load(std::span<const Job> jobs);
  // Ends by wiping the device's copy of the keys. After an error, part of the
  // batch may be on the stream, and the wipe is not.
  cudaError_t Enqueue(cudaStream_t stream);
  // Once the stream has drained. Also wipes the host's copy of the keys.
  void Collect(std::span<Job> jobs);

  void WipeHost();
  cudaError_t WipeDevice(cudaStream_t stream);

 private:
  struct KeySlot {
    const Key* key;
    uint32_t index;
  };

  cudaError_t RehearsePlan(cudaStream_t stream);
  void LoadCounterJobs(std::span<const Job> jobs, size_t extras_at);
  void LoadBlockJobs(std::span<const Job> jobs, size_t at);
  uint32_t IndexOf(const Key& key);
  void PlaceOnDevice(size_t extras_at);
  cudaError_t EnqueueCounterJobs(cudaStream_t stream);
  cudaError_t EnqueueCipher(cudaStream_t stream);
  std::span<uint8_t> scratch() const;
  Result* host_results() const;

  CipherOptions options_;
  Variant variant_;
  Grid cipher_grid_;
  Grid hash_grid_;
  std::array<Grid, kBlockModes> block_grids_;
  std::vector<KeySlot> key_table_;
  // What the host found wrong with each Job, if anything.
  std::vector<Result> verdicts_;

  // Both start with the DeviceJobs, the BlockJobs, GCM's IVs and aad, and the
  // keys, end to end. The results are last on the host; on the device come the
  // other parts of a Batch.
  std::shared_ptr<PinnedMemory> host_;
  DeviceBytes device_;
  DeviceBytes scratch_;
  DeviceBytes tables_;

  Batch batch_ = {};
  BlockPlan block_plan_ = {};
  // The Batch's keys come first, and then those that only BlockJobs use.
  uint32_t schedule_count_ = 0;
  size_t schedules_at_ = 0;
  size_t upload_bytes_ = 0;
  size_t device_bytes_ = 0;
  bool grouped_ = true;
  bool seals_ = false;
  bool opens_ = false;
};

}  // namespace sm4::gpu

#endif  // CUDA_LAUNCHER_H_
