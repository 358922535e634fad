// Turns a batch of Jobs into the table that the kernels read.

#ifndef CUDA_JOB_TABLE_H_
#define CUDA_JOB_TABLE_H_

#include <array>
#include <span>
#include <vector>

#include "cuda/kernels/table_head.h"
#include "cuda/operations.h"
#include "sm4/gpu/device_cipher.h"

namespace sm4::gpu {

// Of CipherOptions::max_iv_and_aad_bytes.
inline size_t ExtraBytesOf(const Job& job) {
  return IsGcm(job.op) ? job.iv.size() + job.aad.size() : 0;
}

// A table is a TableHead, then the results, the DeviceJobs, the BlockJobs,
// tiles_before, GCM's IVs and aad, and the round keys. On the device, what the
// kernels work out comes after it. Nothing here calls CUDA or allocates, once
// it is made.
class JobTable {
 public:
  // The most that a table takes on the host, and on the device.
  static size_t HostBytesFor(const CipherOptions& options);
  static size_t DeviceBytesFor(const CipherOptions& options);

  // It is built in `host`, for copies at the two addresses on the device.
  JobTable(const CipherOptions& options, uint8_t* host,
           std::array<uint8_t*, 2> device);
  JobTable(const JobTable&) = delete;
  JobTable& operator=(const JobTable&) = delete;
  ~JobTable() { Wipe(); }

  // False if the Jobs are past the limits. Those that are not valid are left
  // out.
  [[nodiscard]] bool Build(std::span<const Job> jobs, Distances distances);
  void Wipe();

  std::span<const uint8_t> bytes() const { return {host_, host_bytes_}; }
  size_t device_bytes() const { return device_bytes_; }
  // Read only its counts.
  const Plan& plan() const { return plan_; }
  bool seals() const { return seals_; }
  bool opens() const { return opens_; }
  // Those of the CTR and GCM Jobs.
  std::span<const Schedule> schedules() const;

  // `results` is Batch::results, as it came back.
  void SetResults(std::span<Job> jobs, const Result* results) const;

 private:
  struct KeySlot {
    const Key* key;
    uint32_t index;
  };

  struct Entry {
    // What the host found wrong with the Job, if anything.
    Result verdict;
    // For CTR and GCM.
    uint32_t key;
    uint32_t place;
  };

  // Offsets from the table's start.
  struct Layout {
    size_t jobs;
    size_t tiles_before;
    size_t extras;
    size_t schedules;
    size_t powers;
    size_t gcm;
  };

  template <typename T>
  T* At(size_t offset) const {
    return reinterpret_cast<T*>(host_ + offset);
  }

  void AddCounterJobs(std::span<const Job> jobs);
  size_t AddBlockJobs(std::span<const Job> jobs);
  uint32_t IndexOf(const Key& key);
  Plan PlanFor(uint32_t copy) const;

  const CipherOptions options_;
  uint8_t* const host_;
  const std::array<uint8_t*, 2> device_;
  std::vector<KeySlot> key_slots_;
  std::vector<Entry> entries_;
  std::vector<uint32_t> next_place_of_key_;

  Layout at_ = {};
  Plan plan_ = {};
  // The keys of CTR and GCM come first.
  uint32_t schedule_count_ = 0;
  size_t host_bytes_ = 0;
  size_t device_bytes_ = 0;
  bool seals_ = false;
  bool opens_ = false;
};

}  // namespace sm4::gpu

#endif  // CUDA_JOB_TABLE_H_
