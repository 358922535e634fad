// The memory that bulk work is done in. Its limit is the daemon's
// back-pressure: work that finds no room waits, and so stops reading its input.

#ifndef SERVER_ENGINE_BUFFER_POOL_H_
#define SERVER_ENGINE_BUFFER_POOL_H_

#include <absl/functional/any_invocable.h>

#include <cstddef>
#include <memory>

#include "common/base/bytes.h"
#include "common/base/status.h"
#include "server/engine/allocator.h"
#include "server/engine/thread_pool.h"

namespace sm4d {

class BufferPool {
  class State;

 public:
  // Goes back to its pool when destroyed, even if the pool is gone by then.
  class Buffer {
   public:
    Buffer(Buffer&&) = default;
    Buffer& operator=(Buffer&&) = delete;
    ~Buffer();

    MutableBytes bytes() const { return bytes_; }

    // `part` will hold plaintext, and is wiped when the buffer goes back.
    void MarkSecret(MutableBytes part) { secret_ = part; }

    // Moves to fresh memory, with nothing copied. The old stays readable and is
    // never reused, since a device may yet write to it. If this fails, the
    // buffer is left empty.
    absl::Status Abandon();

   private:
    friend State;
    Buffer(std::shared_ptr<State> pool, MutableBytes bytes);

    std::shared_ptr<State> pool_;
    size_t reserved_bytes_;
    MutableBytes bytes_;
    MutableBytes secret_;
    MutableBytes abandoned_secret_;
  };

  using Ready = absl::AnyInvocable<void(absl::StatusOr<Buffer>)>;

  // Memory is allocated only as it is needed.
  BufferPool(size_t limit_bytes, std::unique_ptr<Allocator> allocator,
             ThreadPool& threads);
  // Drops the requests that still wait.
  ~BufferPool();

  // Calls `ready` at once if there is room. Otherwise it waits its turn, and is
  // called on one of the threads.
  void Acquire(size_t bytes, Ready ready);

  // For callers whose number has no other limit. It fails if the requests that
  // wait already add up to the pool's limit.
  void AcquireOrRefuse(size_t bytes, Ready ready);

  // Frees the memory that is kept for reuse.
  void FreeSpare();

  size_t bytes_in_use() const;
  // Whether half the limit is in use. Callers should then make do with little.
  bool is_scarce() const;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace sm4d

#endif  // SERVER_ENGINE_BUFFER_POOL_H_
