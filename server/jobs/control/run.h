// One daemon's work on one job, on threads of its own.

#ifndef SERVER_JOBS_CONTROL_RUN_H_
#define SERVER_JOBS_CONTROL_RUN_H_

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "server/jobs/control/job_table.h"
#include "server/jobs/control/notes.h"

namespace sm4d {

// Spreads bytes over time. Thread-safe.
class Pacer {
 public:
  // When work on `bytes` more may go ahead.
  Clock::time_point Reserve(uint64_t bytes, uint64_t bytes_per_second);

 private:
  std::mutex mutex_;
  Clock::time_point next_;
};

struct RunResources {
  JobTable& table;
  Batcher& batcher;
  BufferPool& buffers;
  BufferPool& whole_buffers;
  std::filesystem::path state;
  size_t compute_threads;
  size_t max_workers;
};

enum class RunKind : uint8_t {
  // Lists the objects and, unless a driver will, works the tasks.
  kRun,
  kOneTask,
  // These two clear up and end the job.
  kFinish,
  kCancel,
};

struct RunRequest {
  RunKind kind;
  StoredJob job;
  ResolvedJob resolved;
  uint64_t task = 0;
  std::shared_ptr<Pacer> pacer;
  // The keys as they stand now, with a receipt for one thread. Once it fails,
  // the run stops.
  std::function<absl::StatusOr<KeyAccess>(std::shared_ptr<Receipt>)> authorize;
  // Told of each task that has been worked on. Any thread may call it.
  std::function<void(const JobCounts&)> count;
  // Called last, with what the run did.
  absl::AnyInvocable<void(absl::Status, const JobCounts&,
                          std::shared_ptr<Receipt>)>
      done;
};

class JobRun {
 public:
  JobRun(const RunResources& resources, RunRequest request);
  // Waits for the end.
  ~JobRun() = default;

  const std::string& id() const { return context_.id; }
  RunKind kind() const { return request_.kind; }
  bool has_ended() const { return has_ended_; }

  // Thread-safe. The first call counts.
  void Stop(RunEnd why);

 private:
  void Supervise();
  absl::Status Work();
  absl::Status Prepare();
  absl::Status CleanUp();
  absl::Status Plan();
  absl::Status CopyFolderTimes();
  absl::Status WorkAllTasks();
  absl::StatusOr<std::optional<uint64_t>> NextTask();
  absl::Status WorkOneTask(uint64_t number);
  absl::Status WithTaskContext(
      const std::function<absl::Status(const TaskContext&)>& work);

  // Writes what has been done to the database, and learns of a cancellation.
  absl::Status Report(std::optional<RunEnd> end = std::nullopt);
  // Fails as soon as the run is to stop.
  absl::Status WaitUntil(Clock::time_point time);

  const RunResources resources_;
  RunRequest request_;
  const RunContext context_;
  JobNotes source_notes_;
  JobNotes destination_notes_;

  std::mutex mutex_;
  std::condition_variable stopped_;
  std::optional<RunEnd> stop_;
  RunProgress unreported_;
  JobCounts own_counts_;
  const std::shared_ptr<Receipt> receipt_ = std::make_shared<Receipt>();

  // Keeps reports in order.
  std::mutex report_mutex_;

  std::mutex queue_mutex_;
  std::deque<uint64_t> queue_;
  uint64_t next_unqueued_ = 0;

  std::atomic<uint64_t> bytes_in_hand_ = 0;
  std::atomic<bool> has_ended_ = false;
  std::jthread supervisor_;
};

}  // namespace sm4d

#endif  // SERVER_JOBS_CONTROL_RUN_H_
