// What runs Jobs. Formats make Batches and know no engine; engines know no
// format.

#ifndef SERVER_ENGINE_ENGINE_H_
#define SERVER_ENGINE_ENGINE_H_

#include <absl/functional/any_invocable.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "common/status.h"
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
};

// Jobs only borrow. A format's subclass holds the buffers and keys that they
// point to, so all of those last as long as an engine keeps the Batch.
struct Batch {
  Batch() = default;
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  virtual ~Batch() = default;

  std::vector<sm4::Job> jobs;
  Urgency urgency;
};

// OK means that every Job has its result, good or bad. It must not block.
using Done = absl::AnyInvocable<void(absl::Status)>;

struct EngineStatus {
  std::string name;
  uint64_t jobs = 0;
  uint64_t bytes = 0;
};

// All of it is thread-safe.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual bool Supports(sm4::Op op) const = 0;

  // Calls `done` exactly once, even after cancellation: on any thread, and
  // perhaps before it returns.
  virtual void Submit(std::shared_ptr<Batch> batch, Done done) = 0;

  virtual EngineStatus status() const = 0;
};

}  // namespace sm4d

#endif  // SERVER_ENGINE_ENGINE_H_
