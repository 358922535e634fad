// What runs Jobs. Services make Batches of the formats' Jobs, and engines know
// no format.

#ifndef SERVER_ENGINE_ENGINE_H_
#define SERVER_ENGINE_ENGINE_H_

#include <absl/functional/any_invocable.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "common/base/status.h"
#include "server/engine/buffer_pool.h"
#include "server/engine/thread_pool.h"
#include "sm4/job.h"

namespace sm4d {

using Clock = std::chrono::steady_clock;

// How soon some work is wanted, and whether it still is.
struct Urgency {
  // kCancelled or kDeadlineExceeded once nobody waits for the work.
  absl::Status StillWanted() const {
    if (cancelled && cancelled()) return absl::CancelledError("cancelled");
    if (deadline != Clock::time_point::max() && Clock::now() >= deadline) {
      return absl::DeadlineExceededError("the call's deadline passed");
    }
    return absl::OkStatus();
  }

  Priority priority = Priority::kInteractive;
  Clock::time_point deadline = Clock::time_point::max();
  // May be called from any thread, until the work is done.
  std::function<bool()> cancelled;
  // Whether the thread that submits it has nothing more to do for its caller.
  bool lends_thread = false;
};

// Jobs only borrow. A subclass holds the buffers and keys that they
// point to, so all of those last as long as an engine keeps the Batch.
struct Batch {
  Batch() = default;
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  virtual ~Batch() = default;

  std::vector<sm4::Job> jobs;
  Urgency urgency;
  // If it holds all the outputs, a GPU may write straight to it. Should that
  // GPU stop answering, the buffer and the outputs move, so keep no other
  // pointers.
  BufferPool::Buffer* output_buffer = nullptr;
  // For a caller that does keep them: the buffer moves alone, and the Batch
  // ends with kAborted. The old memory stays readable.
  bool aborts_if_moved = false;
};

// The most that one thread does at a stretch, where the Jobs can be cut.
inline constexpr size_t kSliceBytes = size_t{256} << 10;

// In bytes. However short, a Job costs about as much as 256 do.
inline size_t CostOf(const sm4::Job& job) {
  return std::max<size_t>(job.input.size() + job.aad.size(), 256) / 64 * 64;
}

// OK means that every Job has its result, good or bad. It must not block.
using Done = absl::AnyInvocable<void(absl::Status)>;

struct EngineInfo {
  std::string name;
  // The hardware and the code that runs on it.
  std::string description;
  // How many slices it needs at once to reach its full rate.
  size_t width = 1;
  // How much one Batch should have, if its maker is free to choose.
  size_t batch_bytes = kSliceBytes;
};

// All of it is thread-safe.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual const EngineInfo& info() const = 0;
  virtual bool Supports(const sm4::Job& job) const = 0;

  // Calls `done` exactly once, even after cancellation: on any thread, and
  // perhaps before it returns. kUnavailable means that the engine is retired,
  // and that the Batch is fit to run on another.
  virtual void Submit(std::shared_ptr<Batch> batch, Done done) = 0;

  // Why the engine takes no more work, or OK while it does.
  virtual absl::Status health() const { return absl::OkStatus(); }
};

}  // namespace sm4d

#endif  // SERVER_ENGINE_ENGINE_H_
