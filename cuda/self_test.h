// Jobs that take every path through the kernels.

#ifndef CUDA_SELF_TEST_H_
#define CUDA_SELF_TEST_H_

#include <deque>
#include <span>
#include <vector>

#include "sm4/backend.h"

namespace sm4::gpu {

// Owns all that its Jobs point to. No GCM Job is longer than a tile.
class SelfTest {
 public:
  // There is a tile of each operation for each of `processors`.
  SelfTest(size_t processors, const Backend& backend);

  std::span<Job> jobs() { return jobs_; }

 private:
  std::span<uint8_t> Noise(size_t size);
  Job& Add(Op op, size_t size, size_t iv_size);
  // Adds the opening of the last Job, which seals.
  void AddOpening(bool forged);

  const Backend& backend_;
  uint64_t noise_ = 1;
  std::deque<std::vector<uint8_t>> buffers_;
  std::vector<Key> keys_;
  std::vector<Job> jobs_;
};

}  // namespace sm4::gpu

#endif  // CUDA_SELF_TEST_H_
