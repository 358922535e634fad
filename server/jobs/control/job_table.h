// Jobs, their plans and their failures, in the database.

#ifndef SERVER_JOBS_CONTROL_JOB_TABLE_H_
#define SERVER_JOBS_CONTROL_JOB_TABLE_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/db/ledger.h"
#include "server/jobs/plan/planner.h"
#include "server/jobs/transform/task.h"

namespace sm4d {

absl::Status NoSuchJob(std::string_view id);

struct StoredJob : JobRecord {
  // Whether a daemon is working on it, or was until it died.
  bool is_open = false;
  // Whether all its objects have been listed.
  bool is_planned = false;
  bool is_cancelled = false;
  // Whether its caller and spec are as a daemon stored them.
  bool is_authentic = false;
  // As in RunProgress.
  uint64_t bytes_in_hand = 0;
};

// For before a stored spec is run with a caller's grants.
absl::Status CheckAuthentic(const StoredJob& job);

struct RunEnd {
  // Done becomes failed if any object did.
  JobState state;
  std::string error;
};

// What a run has done since it last said so.
struct RunProgress {
  std::vector<PlannedTask> planned;
  uint64_t first_planned = 0;
  bool ends_plan = false;
  std::vector<TaskResult> results;
  // Read by the tasks that are still in hand.
  uint64_t bytes_in_hand = 0;
  // If set, the run is over.
  std::optional<RunEnd> end;
};

// Thread-safe, and right for several daemons at once.
class JobTable {
 public:
  // `runner` is the same at each start of one daemon, and differs between them.
  static absl::StatusOr<std::unique_ptr<JobTable>> Open(
      std::unique_ptr<Database> database, const Ledger& ledger,
      std::string runner);

  Database& database() { return *database_; }
  const std::string& origin_secret() const { return origin_secret_; }

  absl::StatusOr<StoredJob> Find(std::string_view id);
  // Newest first, from below `before`, which it moves on; to zero at the end.
  // An empty `caller` stands for all.
  absl::StatusOr<std::vector<StoredJob>> List(std::string_view caller,
                                              int64_t& before);

  // With `is_mine`, this daemon must now see the job through.
  struct Claim {
    StoredJob job;
    bool is_mine = false;
  };
  // A running job is never claimed. Nor is any if `room` is an error.
  absl::StatusOr<Claim> Start(const JobSpec& spec, std::string_view caller,
                              const absl::Status& room);
  absl::StatusOr<Claim> Resume(std::string_view id, const absl::Status& room);
  // A job that no daemon would see stop is claimed, to be cleared up.
  absl::StatusOr<Claim> Cancel(std::string_view id);

  // Gives the job as it then stands, or nothing if `run` is no longer its open
  // one. A task counts once, however often its result comes.
  absl::StatusOr<std::optional<StoredJob>> Record(std::string_view id,
                                                  int64_t run,
                                                  const RunProgress& progress);

  // Of the tasks with no result, the first `count` from `first` on.
  absl::StatusOr<std::vector<uint64_t>> PendingTasks(std::string_view id,
                                                     uint64_t first,
                                                     int64_t count);
  // Empty once it has a result.
  absl::StatusOr<std::vector<JobEntry>> EntriesOf(std::string_view id,
                                                  uint64_t task);
  // A page, from task `next` on, which it moves on; to zero at the end.
  absl::StatusOr<std::vector<JobEntry>> Failures(std::string_view id,
                                                 int64_t& next);

 private:
  JobTable(std::unique_ptr<Database> database, const Ledger& ledger,
           std::string runner)
      : database_(std::move(database)),
        ledger_(ledger),
        runner_(std::move(runner)) {}

  absl::Status LoadOriginSecret();
  absl::Status StoreSpec(std::string_view id, std::string_view caller,
                         Bytes spec);
  absl::Status AuthenticateEarlierJobs();
  absl::Status InterruptOwnJobs();
  absl::StatusOr<std::vector<StoredJob>> Select(
      std::string_view condition, const Database::Parameters& parameters);
  absl::Status Insert(StoredJob& job, Bytes command);
  absl::Status Reopen(StoredJob& job);
  absl::Status TakeOver(StoredJob& job);
  absl::Status Save(const StoredJob& job);
  absl::Status AddResult(StoredJob& job, const TaskResult& result);
  absl::Status Close(StoredJob& job, const RunEnd& end);

  const std::unique_ptr<Database> database_;
  const Ledger& ledger_;
  const std::string runner_;
  std::string origin_secret_;
};

}  // namespace sm4d

#endif  // SERVER_JOBS_CONTROL_JOB_TABLE_H_
