// Jobs that take every path through the kernels.

#ifndef CUDA_SELF_TEST_H_
#define CUDA_SELF_TEST_H_

#include <deque>
#include <span>
#include <vector>

#include "sm4/backend.h"

namespace sm4::gpu {

// Owns all that its Jobs point to.
class SelfTest {
 public:
  // There is a tile of CTR, of sealing, of opening and of disk sectors for each
  // of `processors`. No GCM or XTS Job has more text than `max_uncut_bytes`,
  // which is at least a tile.
  SelfTest(size_t processors, size_t max_uncut_bytes, const Backend& backend);

  std::span<Job> jobs() { return jobs_; }

 private:
  std::span<uint8_t> Noise(size_t size);
  Job& Add(Op op, size_t size, size_t iv_size);
  // Adds the opening of the last Job, which seals.
  void AddOpening(bool forged);
  // Adds Jobs that share their keys, and so their tiles.
  void AddUnits(Op op, size_t size, size_t count);

  const Backend& backend_;
  uint64_t noise_ = 1;
  std::deque<std::vector<uint8_t>> buffers_;
  std::vector<Key> keys_;
  std::vector<Job> jobs_;
};

}  // namespace sm4::gpu

#endif  // CUDA_SELF_TEST_H_
