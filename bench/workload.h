// Random messages as a batch of Jobs.

#ifndef BENCH_WORKLOAD_H_
#define BENCH_WORKLOAD_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sm4/job.h"

namespace sm4d::bench {

struct Shape {
  sm4::Op op;
  size_t bytes;
  size_t messages = 1;
  // Otherwise all the messages have one key, which is already set up.
  bool new_keys = false;
};

class Workload {
 public:
  explicit Workload(const Shape& shape);

  std::span<sm4::Job> jobs() { return jobs_; }
  size_t bytes() const { return shape_.bytes * shape_.messages; }

  // Makes each new key from its bytes again, as our side must be timed doing.
  void RemakeKeys();

  // Returns all the output and clears it. Throws if a Job failed.
  std::vector<uint8_t> TakeOutput();

 private:
  Shape shape_;
  std::vector<uint8_t> key_bytes_;
  std::vector<uint8_t> ivs_;
  std::vector<uint8_t> input_;
  std::vector<uint8_t> output_;
  std::vector<sm4::Key> keys_;
  std::vector<sm4::Job> jobs_;
};

std::vector<uint8_t> RandomBytes(size_t size);

}  // namespace sm4d::bench

#endif  // BENCH_WORKLOAD_H_
