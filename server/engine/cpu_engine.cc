#include "server/engine/cpu_engine.h"

#include <mutex>
#include <utility>

#include "common/limits.h"

namespace sm4d {
namespace {

constexpr size_t kSliceBytes = 256 * kKibibyte;
// Less than this takes no longer than waking a thread does.
constexpr size_t kInlineBytes = 64 * kKibibyte;

// In bytes. However short, a Job costs about as much as this many.
size_t CostOf(const sm4::Job& job) {
  constexpr size_t kLeast = 256;
  return std::max(job.input.size() + job.aad.size(), kLeast) / 64 * 64;
}

// The longest start of `jobs` that costs at most `bytes`.
size_t CountWithin(std::span<const sm4::Job> jobs, size_t bytes) {
  size_t count = 0;
  for (; count < jobs.size() && CostOf(jobs[count]) <= bytes; ++count) {
    bytes -= CostOf(jobs[count]);
  }
  return count;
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
  if (priority == Priority::kInteractive &&
      CountWithin(jobs, kInlineBytes) == jobs.size()) {
    done(RunSlice(*batch, jobs));
    return;
  }
  auto completion =
      std::make_shared<Completion>(std::move(batch), std::move(done));
  while (!jobs.empty()) {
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
  size_t bytes = 0;
  for (const sm4::Job& job : slice) bytes += job.input.size();
  jobs_.fetch_add(slice.size(), std::memory_order_relaxed);
  bytes_.fetch_add(bytes, std::memory_order_relaxed);
  return absl::OkStatus();
}

EngineStatus CpuEngine::status() const {
  return {.name = "cpu", .jobs = jobs_, .bytes = bytes_};
}

}  // namespace sm4d
