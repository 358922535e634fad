// The one road to the engines.

#ifndef SERVER_ENGINE_BATCHER_H_
#define SERVER_ENGINE_BATCHER_H_

#include <array>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "server/engine/router.h"
#include "sm4/backend.h"

namespace sm4d {

// For one priority.
struct QueueOptions {
  // A Batch of this size goes on at once, and so do those that gather to it.
  size_t full_bytes;
  Clock::duration max_wait;
  // Past either, counting what engines have, a Batch is refused.
  size_t max_batches = 65536;
  size_t max_bytes = size_t{4} << 30;
};

struct BatcherOptions {
  // While fewer Batches of a priority than this are running, none waits.
  size_t width = 1;
  // The CPU engine's.
  const sm4::Backend* backend = &sm4::BestBackend();
  QueueOptions interactive = {size_t{32} << 10, std::chrono::microseconds(100)};
  QueueOptions bulk = {kSliceBytes, std::chrono::milliseconds(1)};
};

// While the engines are busy, small Batches from all callers gather into one,
// until it is full, its wait is over, or an engine has room. The two priorities
// never mix, and neither waits for the other. Thread-safe.
class Batcher {
 public:
  Batcher(Router& router, const BatcherOptions& options);
  ~Batcher() { Stop(); }

  // As Router::Submit. It fails with kResourceExhausted if the queue is full.
  void Submit(std::shared_ptr<Batch> batch, Done done);

  // Submits `batch`, and calls `reply` with its TakeResult(), or with why it
  // did not run. Like a Done, `reply` must not block.
  void Run(auto batch, Urgency urgency, auto reply) {
    batch->urgency = std::move(urgency);
    Submit(batch, [batch, reply = std::move(reply)](
                      const absl::Status& status) mutable {
      status.ok() ? reply(batch->TakeResult()) : reply(status);
    });
  }

  // The same, once `batch` has been filled into its buffer_bytes() from `pool`.
  void RunInBuffer(BufferPool& pool, auto batch, Urgency urgency, auto reply) {
    pool.AcquireOrRefuse(
        batch->buffer_bytes(),
        [this, batch, urgency = std::move(urgency), reply = std::move(reply)](
            absl::StatusOr<BufferPool::Buffer> buffer) mutable {
          if (!buffer.ok()) return reply(buffer.status());
          batch->Fill(*std::move(buffer));
          Run(std::move(batch), std::move(urgency), std::move(reply));
        });
  }

  // For work that is too small to submit, such as wrapping one key.
  const sm4::Backend& backend() const { return backend_; }

  // Returns once the engines have finished all that was submitted.
  void Stop();

  // Of all that is not yet done.
  struct Depth {
    size_t batches;
    size_t bytes;
  };
  Depth depth(Priority priority) const;

  const Router& router() const { return router_; }

  // How many Batches have run together with others.
  uint64_t shared_batches() const;

 private:
  struct Part {
    std::shared_ptr<Batch> batch;
    Done done;
    size_t bytes;
  };
  struct SharedBatch;

  struct Queue {
    QueueOptions options;
    // All that is not yet done.
    size_t batches = 0;
    size_t bytes = 0;
    size_t running = 0;

    std::vector<Part> gathered;
    size_t gathered_bytes = 0;
    Clock::time_point due;
  };

  using Lock = std::unique_lock<std::mutex>;

  // Both unlock.
  void SendAlone(Queue& queue, Part part, Lock& lock);
  void SendGathered(Queue& queue, Lock& lock);
  void Settle(Queue& queue, size_t batches, size_t bytes);
  void SendWhenDue();

  Router& router_;
  const size_t width_;
  const sm4::Backend& backend_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::array<Queue, 2> queues_;
  uint64_t shared_batches_ = 0;
  bool stopping_ = false;
  std::thread timer_;
};

}  // namespace sm4d

#endif  // SERVER_ENGINE_BATCHER_H_
