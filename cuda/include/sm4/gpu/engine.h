// Runs Jobs that lie in host memory on one GPU, and stops trusting that GPU at
// its first fault.

#ifndef SM4_GPU_ENGINE_H_
#define SM4_GPU_ENGINE_H_

#include <cuda_runtime.h>

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "sm4/backend.h"
#include "sm4/gpu/fault.h"
#include "sm4/gpu/kernel_choice.h"
#include "sm4/gpu/pinned_memory.h"
#include "sm4/job.h"

namespace sm4::gpu {

// Whether a thread of any engine has been given up on. CUDA's own clean-up
// would then wait for that device, so leave the process by _exit.
bool HasAnyDeviceHung();

struct EngineOptions {
  KernelChoice kernel = KernelChoice::kBitsliced;
  // Expands the keys, and is what the device is compared with.
  const Backend* backend = &BestBackend();
  // Each lane is a stream, a thread and its buffers, and carries one load at a
  // time. Several overlap copying in, computing and copying out.
  size_t lanes = 4;
  // A load takes whatever is waiting, up to about this much.
  size_t load_bytes = size_t{8} << 20;
  // CTR, CBC and ECB Jobs are cut to fit loads. GCM and XTS Jobs cannot be, so
  // this limits their text. Each lane takes four times this on the device, and
  // twice this pinned.
  size_t max_gcm_bytes = size_t{16} << 20;
  // No output is released until it has gone back to the device, and matched a
  // second computation there, from a second upload of the input and the job
  // table. Without this it is up to three times as fast, and one fault can give
  // wrong output with a valid tag.
  bool checked = true;
  // Faults that repeat exactly would pass that check. So one load in this many
  // is also run on the CPU and compared. So are each
  // lane's first two, and every Job whose tag the device rejects.
  size_t check_every = 64;
  // A load that takes longer than this is a hang. Opening gets 12 times as
  // long.
  std::chrono::milliseconds hang_timeout{5000};
  // Long runs of input and output in here skip the lanes' own buffers.
  std::shared_ptr<const PinnedMemory> pinned;
  // Called once, on one of the engine's threads, unless Open itself fails.
  std::function<void(const Fault&)> on_fault;
};

enum class Outcome : uint8_t {
  // Every Job has its result.
  kDone,
  kUnwanted,
  // Inputs are intact, but outputs and results mean nothing.
  kFailed,
  // As kFailed, and the device may yet write to outputs that it was given
  // directly, so never reuse those.
  kAbandoned,
};

// Some Jobs, and whom to tell. They and this must last until Finish is called.
class Work {
 public:
  // With `direct_output`, the device itself may write to outputs that are
  // pinned.
  Work(std::span<Job> jobs, bool direct_output)
      : jobs_(jobs), direct_output_(direct_output) {}
  virtual ~Work() = default;

  // Asked before each load. It must not call the engine.
  virtual bool IsWanted() const { return true; }
  // Called exactly once, perhaps within Submit. It must not block.
  virtual void Finish(Outcome outcome) = 0;

 private:
  friend class WorkQueue;

  std::span<Job> jobs_;
  bool direct_output_;
  // How far loading has got.
  size_t next_job_ = 0;
  size_t next_byte_ = 0;
  // The queue, and the lanes that carry a part.
  size_t holders_ = 0;
  Outcome outcome_ = Outcome::kDone;
  Work* next_ = nullptr;
};

// Thread-safe. All its memory is allocated by Open.
class Engine {
 public:
  // The device must match the CPU on a self-test. If it fails that or anything
  // else, the engine has a fault from the start.
  static std::unique_ptr<Engine> Open(int device, EngineOptions options);

  // Finishes all the work first. What a hung device was using is never freed.
  ~Engine();

  // Whether the Job is valid, supported, within the limits and not in place.
  // XTS must be whole blocks.
  bool Accepts(const Job& job) const;

  // Every Job must be accepted. Work starts in order, and shares loads.
  void Submit(Work& work);

  // Submits and waits. Outputs may be written directly.
  [[nodiscard]] Outcome Run(std::span<Job> jobs);

  // Once there is one, all work fails. A sticky error of any engine is a fault
  // of them all.
  std::optional<Fault> fault() const;

 private:
  class State;
  explicit Engine(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

}  // namespace sm4::gpu

#endif  // SM4_GPU_ENGINE_H_
