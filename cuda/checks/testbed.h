// Random input and room for output, both pinned and on the device, and the ways
// to time Jobs on them.

#ifndef CUDA_CHECKS_TESTBED_H_
#define CUDA_CHECKS_TESTBED_H_

#include <deque>
#include <functional>
#include <vector>

#include "cuda/launcher.h"
#include "sm4/gpu/engine.h"

namespace sm4::gpu::checks {

// So many bytes, cut into Jobs that take turns with the keys.
struct Shape {
  Op op;
  size_t bytes;
  size_t job_bytes;
  size_t keys = 1;
};

// Runs once, and returns the seconds that it took.
using Timed = std::function<double()>;

// Each way on the device has run once, and matched the CPU, when it is
// returned.
class Testbed {
 public:
  Testbed(const Backend& backend, size_t room_bytes);

  // Kernels and wiping, from the first byte of the job table being sent to the
  // device to the last result coming back. Or else the S-table kernel alone.
  Timed OnDevice(Shape shape, KernelChoice kernel, Variant variant = {},
                 bool cipher_only = false);
  Timed ByEngine(Shape shape, EngineOptions options, bool pinned = true);
  Timed ByCpu(Shape shape);
  Timed CopyBothWays(size_t bytes);

 private:
  uint8_t* host() const { return pinned_->bytes().data(); }
  cudaStream_t stream(int i) const { return streams_[i].get(); }
  cudaEvent_t event(int i) const { return events_[i].get(); }

  void Upload();
  std::vector<Job> Jobs(Shape shape, uint8_t* base);
  void PrepareInput(Shape shape);
  void Verify(Shape shape);

  const Backend& backend_;
  const size_t room_bytes_;
  std::shared_ptr<PinnedMemory> pinned_;
  DeviceBytes device_;
  Stream streams_[2];
  Event events_[2];
  // Keys and IVs are windows on this.
  std::vector<uint8_t> ivs_;
  std::deque<Key> keys_;
};

}  // namespace sm4::gpu::checks

#endif  // CUDA_CHECKS_TESTBED_H_
