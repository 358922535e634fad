// Starting, watching and stopping jobs. jobs.proto explains each call.

#ifndef SERVER_JOBS_CONTROL_JOB_SERVICE_H_
#define SERVER_JOBS_CONTROL_JOB_SERVICE_H_

#include <chrono>
#include <list>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "server/app/metrics/sample.h"
#include "server/gate/gate.h"
#include "server/jobs/control/options.h"
#include "server/jobs/control/run.h"
#include "server/jobs/control/uploads.h"

namespace sm4d {

template <typename T>
struct JobPage {
  std::vector<T> items;
  std::string next_token;
};

struct FailurePage : JobPage<JobEntry> {
  std::string report;
};

struct JobResources {
  std::filesystem::path state;
  const DatabaseOptions& database;
  const Ledger& ledger;
  const KeyService& keys;
  Gate& gate;
  Batcher& batcher;
  BufferPool& buffers;
  BufferPool& whole_buffers;
  size_t compute_threads;
};

// Thread-safe. No call waits for a database or a store on the caller's thread.
class JobService {
 public:
  static absl::StatusOr<std::unique_ptr<JobService>> Open(
      const JobOptions& options, const JobResources& resources);
  ~JobService();

  // Leaves the running jobs to be resumed, and starts no more. It does not
  // wait.
  void Interrupt();
  std::vector<Sample> Totals() const;

  void UploadManifest(Call call, ManifestPart part,
                      Reply<ManifestUpload> reply);
  void Start(Call call, JobSpec spec, Reply<JobRecord> reply);
  void Get(Call call, std::string id, std::chrono::milliseconds wait,
           Reply<JobRecord> reply);
  void List(Call call, std::string page_token, Reply<JobPage<JobRecord>> reply);
  void Resume(Call call, std::string id, Reply<JobRecord> reply);
  void Cancel(Call call, std::string id, Reply<JobRecord> reply);
  void ListFailures(Call call, std::string id, std::string page_token,
                    ReportFormat format, Reply<FailurePage> reply);

  void ListTasks(Call call, std::string id, std::string page_token,
                 Reply<JobPage<uint64_t>> reply);
  void RunTask(Call call, std::string id, uint64_t task,
               Reply<std::monostate> reply);
  void Finish(Call call, std::string id, Reply<JobRecord> reply);

 private:
  using Ended = absl::AnyInvocable<void(absl::Status)>;

  struct Running {
    std::unique_ptr<JobRun> run;
    // Of the call that waits for it, if one does.
    std::shared_ptr<const Urgency> wanted;
  };
  struct Waiter {
    Call call;
    std::string id;
    Clock::time_point until;
    Reply<JobRecord> reply;
  };

  JobService(const JobOptions& options, const JobResources& resources,
             Stores stores, std::unique_ptr<JobTable> table);

  // Replies with the result of `work`, which runs on the control thread.
  template <typename T>
  void Serve(Call call, Reply<T> reply, auto work);

  // The rest is for the control thread, which alone has runs_ and waiters_.
  absl::StatusOr<StoredJob> Find(std::string_view id);
  absl::StatusOr<StoredJob> FindFor(const Call& call, std::string_view id);
  absl::StatusOr<StoredJob> FindDriven(const Call& call, std::string_view id);
  absl::StatusOr<ResolvedJob> Resolve(const Call& call, JobSpec spec);
  absl::Status RoomFor(RunKind kind) const;
  void Launch(const Call& call, RunRequest request, Ended ended = nullptr);
  void LaunchForDriver(Call call, std::string id, RunKind kind, uint64_t task,
                       Ended ended);
  void LogEnd(const Call& call, const StoredJob& job,
              const absl::Status& status, const JobCounts& counts);
  // Answers the waiters whose time has come, and lets go of ended runs.
  void Poll();

  const JobResources resources_;
  const Stores stores_;
  const std::unique_ptr<JobTable> table_;
  const RunResources run_resources_;

  std::list<Running> runs_;
  std::list<Waiter> waiters_;
  std::map<std::string, std::weak_ptr<Pacer>> pacers_;
  bool is_stopping_ = false;

  mutable std::mutex totals_mutex_;
  JobCounts totals_;
  std::atomic<size_t> jobs_running_ = 0;
  std::atomic<bool> needs_polling_ = false;

  ThreadPool control_thread_{"sm4d-jobs", 1};
  std::jthread ticker_;
};

}  // namespace sm4d

#endif  // SERVER_JOBS_CONTROL_JOB_SERVICE_H_
