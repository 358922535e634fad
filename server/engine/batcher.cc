#include "server/engine/batcher.h"

#include <pthread.h>
#include <sys/prctl.h>

#include <algorithm>
#include <utility>

namespace sm4d {

// Copies of the Jobs of those parts that are still wanted.
struct Batcher::SharedBatch : Batch {
  explicit SharedBatch(std::vector<Part> gathered)
      : parts(std::move(gathered)) {
    urgency.priority = parts[0].batch->urgency.priority;
    urgency.cancelled = [this] {
      return std::ranges::none_of(parts, [](const Part& part) {
        return part.batch->urgency.StillWanted().ok();
      });
    };
    for (const Part& part : parts) {
      if (!verdicts.emplace_back(part.batch->urgency.StillWanted()).ok()) {
        continue;
      }
      jobs.insert(jobs.end(), part.batch->jobs.begin(), part.batch->jobs.end());
    }
  }

  void Finish(const absl::Status& status) {
    auto copy = jobs.begin();
    for (size_t i = 0; i < parts.size(); ++i) {
      Batch& batch = *parts[i].batch;
      if (verdicts[i].ok()) {
        for (sm4::Job& job : batch.jobs) job.result = copy++->result;
        if (!status.ok()) verdicts[i] = batch.urgency.StillWanted();
        verdicts[i].Update(status);
      }
      parts[i].done(verdicts[i]);
    }
  }

  std::vector<Part> parts;
  std::vector<absl::Status> verdicts;
};

Batcher::Batcher(Router& router, const BatcherOptions& options)
    : router_(router),
      width_(options.width),
      backend_(*options.backend),
      queues_{Queue{options.interactive}, Queue{options.bulk}},
      timer_(&Batcher::SendWhenDue, this) {
  pthread_setname_np(timer_.native_handle(), "sm4d-batcher");
}

void Batcher::Submit(std::shared_ptr<Batch> batch, Done done) {
  size_t bytes = 0;
  for (const sm4::Job& job : batch->jobs) bytes += CostOf(job);
  Queue& queue = queues_[static_cast<size_t>(batch->urgency.priority)];
  const QueueOptions& options = queue.options;

  Lock lock(mutex_);
  if (queue.batches >= options.max_batches ||
      queue.bytes >= options.max_bytes) {
    lock.unlock();
    done(Overloaded(
        Error(Code::kResourceExhausted,
              "the daemon's queue is at its limit, {} batches or {} bytes; try "
              "again later",
              options.max_batches, options.max_bytes)));
    return;
  }
  ++queue.batches;
  queue.bytes += bytes;
  Part part = {std::move(batch), std::move(done), bytes};
  const bool has_room = queue.running < width_;
  if (bytes >= options.full_bytes || (has_room && queue.gathered.empty())) {
    return SendAlone(queue, std::move(part), lock);
  }

  queue.gathered.push_back(std::move(part));
  queue.gathered_bytes += bytes;
  if (has_room || queue.gathered_bytes >= options.full_bytes) {
    SendGathered(queue, lock);
  } else if (queue.gathered.size() == 1) {
    queue.due = Clock::now() + options.max_wait;
    changed_.notify_one();
  }
}

void Batcher::SendAlone(Queue& queue, Part part, Lock& lock) {
  ++queue.running;
  lock.unlock();
  router_.Submit(std::move(part.batch),
                 [this, &queue, bytes = part.bytes,
                  done = std::move(part.done)](absl::Status status) mutable {
                   Settle(queue, 1, bytes);
                   done(std::move(status));
                 });
}

void Batcher::SendGathered(Queue& queue, Lock& lock) {
  std::vector<Part> parts = std::exchange(queue.gathered, {});
  const size_t bytes = std::exchange(queue.gathered_bytes, 0);
  if (parts.size() == 1) return SendAlone(queue, std::move(parts[0]), lock);
  ++queue.running;
  shared_batches_ += parts.size();
  lock.unlock();
  const auto batch = std::make_shared<SharedBatch>(std::move(parts));
  router_.Submit(batch,
                 [this, &queue, batch, bytes](const absl::Status& status) {
                   Settle(queue, batch->parts.size(), bytes);
                   batch->Finish(status);
                 });
}

// The timer's thread sends what has gathered. Doing that here could keep one
// caller's thread working for the others without end.
void Batcher::Settle(Queue& queue, size_t batches, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  --queue.running;
  queue.batches -= batches;
  queue.bytes -= bytes;
  if (stopping_ || !queue.gathered.empty()) changed_.notify_one();
}

void Batcher::SendWhenDue() {
  // The kernel would otherwise add up to 50 microseconds to each wait.
  prctl(PR_SET_TIMERSLACK, 1000);
  Lock lock(mutex_);
  while (!stopping_ || queues_[0].batches + queues_[1].batches > 0) {
    Clock::time_point wake = Clock::time_point::max();
    for (Queue& queue : queues_) {
      if (queue.gathered.empty()) continue;
      if (queue.running < width_ || Clock::now() >= queue.due) {
        SendGathered(queue, lock);
        lock.lock();
        wake = Clock::time_point::min();
      } else {
        wake = std::min(wake, queue.due);
      }
    }
    if (wake == Clock::time_point::max()) {
      changed_.wait(lock);
    } else if (wake != Clock::time_point::min()) {
      changed_.wait_until(lock, wake);
    }
  }
}

void Batcher::Stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  if (timer_.joinable()) timer_.join();
}

Batcher::Depth Batcher::depth(Priority priority) const {
  const std::scoped_lock lock(mutex_);
  const Queue& queue = queues_[static_cast<size_t>(priority)];
  return {queue.batches, queue.bytes};
}

uint64_t Batcher::shared_batches() const {
  const std::scoped_lock lock(mutex_);
  return shared_batches_;
}

}  // namespace sm4d
