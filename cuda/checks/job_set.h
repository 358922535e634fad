// Seeded Jobs laid out in one block of memory, with what that block should hold
// once they have run. Comparing all of it also finds stray writes.

#ifndef CUDA_CHECKS_JOB_SET_H_
#define CUDA_CHECKS_JOB_SET_H_

#include <deque>
#include <functional>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "sm4/job.h"

namespace sm4::gpu::checks {

// Runs a valid Job in host memory, by code that is trusted.
using Oracle = std::function<void(Job&)>;

struct Spec {
  Op op = Op::kCtr;
  // Of text.
  size_t size = 0;
  size_t key = 0;
  // XTS takes the key that is so many after `key`, too.
  size_t tweak_key_distance = 1;
  size_t gcm_iv_size = kGcmNonceBytes;
  size_t aad_size = 0;
  uint8_t tag_size = kTagBytes;
  uint64_t offset = 0;
  // The counter's last `wrapping_words` words overflow after so many blocks.
  std::optional<uint32_t> blocks_to_wrap;
  size_t wrapping_words = 1;
  // Which byte of a sealed input to change, counting back from its end.
  std::optional<size_t> forged_byte;
  // Unused bytes before each buffer, after a 16-byte boundary.
  size_t input_gap = 0;
  size_t output_gap = 0;
  bool in_place = false;
};

class JobSet {
 public:
  JobSet(std::span<const Spec> specs, const Oracle& oracle);

  // The inputs, and noise everywhere else.
  std::span<const uint8_t> before() const { return before_; }

  // The Jobs, for a copy of before() at `base`, aligned to 16 bytes.
  std::vector<Job> JobsAt(uint8_t* base) const;

  // Throws std::runtime_error, naming the first Job that is wrong.
  void Verify(std::span<const Job> jobs, std::span<const uint8_t> after) const;

 private:
  struct Entry {
    Spec spec;
    // With the right result, and buffers that have only their sizes right.
    Job job;
    size_t input_at = 0;
    size_t output_at = 0;
  };

  std::span<uint8_t> Noise(size_t size);
  const Key& KeyAt(size_t index);
  std::span<const uint8_t> MakeIv(const Spec& spec, const Oracle& oracle);
  Job MakeJob(const Spec& spec, const Oracle& oracle);

  std::mt19937_64 random_;
  std::deque<std::vector<uint8_t>> buffers_;
  std::deque<Key> keys_;
  std::vector<Entry> entries_;
  std::vector<uint8_t> before_;
  std::vector<uint8_t> after_;
};

}  // namespace sm4::gpu::checks

#endif  // CUDA_CHECKS_JOB_SET_H_
