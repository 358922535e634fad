#include "server/engine/cpu_engine.h"

#include <mutex>
#include <utility>

#include "common/base/limits.h"

namespace sm4d {
namespace {

// How much to run on the caller's thread. One slice would gain nothing from
// another. With two cores, one of them busy with the caller's next request,
// neither would a few.
size_t InlineBytes(const Urgency& urgency, size_t threads) {
  if (urgency.lends_thread && threads <= 2) return kMebibyte;
  return urgency.priority == Priority::kInteractive ? kSliceBytes : 0;
}

// The longest start of `jobs` that costs at most `bytes`.
size_t CountWithin(std::span<const sm4::Job> jobs, size_t bytes) {
  size_t count = 0;
  for (; count < jobs.size() && CostOf(jobs[count]) <= bytes; ++count) {
    bytes -= CostOf(jobs[count]);
  }
  return count;
}

bool CanBeCut(const sm4::Job& job) {
  return job.op == sm4::Op::kCtr && job.input.size() > kSliceBytes &&
         job.offset <= UINT64_MAX - job.input.size() &&
         sm4::Validate(job) == sm4::Result::kOk;
}

sm4::Job SliceOf(sm4::Job job, size_t from) {
  const size_t size = std::min(kSliceBytes, job.input.size() - from);
  job.input = job.input.subspan(from, size);
  job.output = job.output.subspan(from, size);
  job.offset += from;
  return job;
}

// Calls `done` when its last owner lets go, with the first error noted.
class Completion {
 public:
  Completion(std::shared_ptr<Batch> batch, Done done)
      : batch_(std::move(batch)), done_(std::move(done)) {}
  ~Completion() { done_(std::move(status_)); }

  const Batch& batch() const { return *batch_; }

  void Note(const absl::Status& status) {
    const std::scoped_lock lock(mutex_);
    status_.Update(status);
  }

 private:
  std::shared_ptr<Batch> batch_;
  Done done_;
  std::mutex mutex_;
  absl::Status status_;
};

}  // namespace

void CpuEngine::Submit(std::shared_ptr<Batch> batch, Done done) {
  std::span<sm4::Job> jobs = batch->jobs;
  const Priority priority = batch->urgency.priority;
  const size_t inline_bytes = InlineBytes(batch->urgency, threads_.size());
  if (inline_bytes > 0 && CountWithin(jobs, inline_bytes) == jobs.size()) {
    done(RunSlice(*batch, jobs));
    return;
  }
  auto completion =
      std::make_shared<Completion>(std::move(batch), std::move(done));
  while (!jobs.empty()) {
    if (CanBeCut(jobs[0])) {
      jobs[0].result = sm4::Result::kOk;
      for (size_t from = 0; from < jobs[0].input.size(); from += kSliceBytes) {
        threads_.Post(priority, [this, completion,
                                 job = SliceOf(jobs[0], from)]() mutable {
          completion->Note(RunSlice(completion->batch(), {&job, 1}));
        });
      }
      jobs = jobs.subspan(1);
      continue;
    }
    const size_t count = std::max<size_t>(CountWithin(jobs, kSliceBytes), 1);
    threads_.Post(priority, [this, completion, slice = jobs.first(count)] {
      completion->Note(RunSlice(completion->batch(), slice));
    });
    jobs = jobs.subspan(count);
  }
}

absl::Status CpuEngine::RunSlice(const Batch& batch,
                                 std::span<sm4::Job> slice) {
  SM4D_RETURN_IF_ERROR(batch.urgency.StillWanted());
  sm4::Run(backend_, slice);
  return absl::OkStatus();
}

}  // namespace sm4d
