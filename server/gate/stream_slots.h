// The limit on open streams, of all kinds together.

#ifndef SERVER_GATE_STREAM_SLOTS_H_
#define SERVER_GATE_STREAM_SLOTS_H_

#include <atomic>
#include <memory>

#include "common/base/status.h"

namespace sm4d {

// Thread-safe. It must outlive its Slots.
class StreamSlots {
 public:
  // Given back when destroyed or reset.
  using Slot = std::shared_ptr<void>;

  explicit StreamSlots(size_t limit) : limit_(limit) {}

  absl::StatusOr<Slot> Take() {
    const size_t others = taken_++;
    Slot slot(nullptr, [this](void*) { --taken_; });
    if (others < limit_) return slot;
    return Overloaded(
        Error(Code::kResourceExhausted,
              "the daemon has {} streams open, which is its limit; try "
              "again later",
              limit_));
  }

  size_t taken() const { return taken_; }

 private:
  const size_t limit_;
  std::atomic<size_t> taken_ = 0;
};

}  // namespace sm4d

#endif  // SERVER_GATE_STREAM_SLOTS_H_
