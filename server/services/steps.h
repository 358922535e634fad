// Running a call that needs several Batches in turn.

#ifndef SERVER_SERVICES_STEPS_H_
#define SERVER_SERVICES_STEPS_H_

#include <memory>
#include <utility>

#include "server/engine/batcher.h"
#include "server/format/piece.h"
#include "server/gate/call.h"

namespace sm4d {

// A step either returns an error, which ends the call, or else returns the
// result of Run, RunPiece or End, which is always OK. The first step runs
// before Start returns.
template <typename T>
class Steps : public std::enable_shared_from_this<Steps<T>> {
 public:
  using Step = absl::AnyInvocable<absl::Status(Steps&)>;

  static void Start(Batcher& batcher, Call call, Reply<T> reply, Step first) {
    std::make_shared<Steps>(batcher, std::move(call), std::move(reply))
        ->Take(first);
  }

  Steps(Batcher& batcher, Call call, Reply<T> reply)
      : batcher_(batcher), call_(std::move(call)), reply_(std::move(reply)) {}

  const Call& call() const { return call_; }

  absl::Status Run(const std::shared_ptr<Batch>& batch, Step next,
                   Priority priority = Priority::kInteractive) {
    batch->urgency = call_.urgency;
    batch->urgency.priority = priority;
    batch->urgency.lends_thread = true;
    batcher_.Submit(
        batch, [self = this->shared_from_this(),
                next = std::move(next)](const absl::Status& status) mutable {
          status.ok() ? self->Take(next) : self->reply_(status);
        });
    return absl::OkStatus();
  }

  // The last step: `make` turns a buffer into a PieceBatch, whose output is the
  // reply.
  absl::Status RunPiece(BufferPool& pool, size_t bytes, Priority priority,
                        auto make) {
    pool.AcquireOrRefuse(
        bytes,
        [self = this->shared_from_this(), priority, make = std::move(make)](
            absl::StatusOr<BufferPool::Buffer> buffer) mutable {
          if (!buffer.ok()) return self->reply_(buffer.status());
          const std::shared_ptr<PieceBatch> piece = make(*std::move(buffer));
          self->Run(
                  piece,
                  [piece](Steps& steps) {
                    return steps.End(piece->TakeOutput());
                  },
                  priority)
              .IgnoreError();
        });
    return absl::OkStatus();
  }

  absl::Status End(absl::StatusOr<T> result) {
    reply_(std::move(result));
    return absl::OkStatus();
  }

 private:
  void Take(Step& step) {
    if (const absl::Status status = step(*this); !status.ok()) reply_(status);
  }

  Batcher& batcher_;
  const Call call_;
  Reply<T> reply_;
};

}  // namespace sm4d

#endif  // SERVER_SERVICES_STEPS_H_
