#include "server/jobs/control/job_table.h"

#include <algorithm>
#include <cstdlib>

#include "common/format/primitives.h"
#include "server/jobs/control/ids.h"
#include "server/jobs/control/schema.h"
#include "server/jobs/control/uploads.h"
#include "server/jobs/plan/packing.h"

namespace sm4d {
namespace {

// With no heartbeat for this many milliseconds, a job counts as interrupted.
constexpr int64_t kDaemonSilence = 15'000;
constexpr int64_t kDriverSilence = 60'000;
constexpr int64_t kListingFresh = 3600 * 1000;
constexpr int64_t kJobsKept = 1000;
constexpr size_t kJobsInPage = 10;
constexpr size_t kFailurePageBytes = 256 * kKibibyte;

constexpr int64_t NumberOf(JobState state) {
  return static_cast<int64_t>(state);
}

// Either way, since the clock may have been set back.
int64_t SinceHeartbeat(const StoredJob& job) {
  return std::abs(MillisecondsNow() - job.touched_at);
}

absl::StatusOr<StoredJob> JobFrom(const SqlRow& row) {
  StoredJob job;
  job.id = row.Text(0);
  job.created_at = row.Integer(1);
  job.caller = row.Text(2);
  SM4D_RETURN_IF_ERROR(Unpack(AsText(row.Blob(3)), job.spec));
  job.state = static_cast<JobState>(row.Integer(4));
  job.error = AsText(row.Blob(5));
  SM4D_RETURN_IF_ERROR(Unpack(AsText(row.Blob(6)), job.counts));
  job.bytes_in_hand = row.Integer(7);
  job.runs = row.Integer(8);
  job.run_started_at = row.Integer(9);
  job.touched_at = row.Integer(10);
  job.is_planned = row.Integer(11) != 0;
  job.is_cancelled = row.Integer(12) != 0;
  job.is_open = !HasEnded(job.state);
  const int64_t silence =
      job.spec.driven && job.is_planned ? kDriverSilence : kDaemonSilence;
  if (job.is_open && SinceHeartbeat(job) > silence) {
    job.state = JobState::kInterrupted;
  }
  return job;
}

// A job that is run again with another rate, or with a waiver, is the same job.
absl::StatusOr<std::array<uint8_t, 32>> CommandDigest(JobSpec spec,
                                                      std::string_view caller) {
  spec.bytes_per_second = 0;
  spec.no_other_writers = spec.without_backup = false;
  return Sm3({AsBytes(Pack(spec)), AsBytes(caller)});
}

}  // namespace

absl::StatusOr<std::unique_ptr<JobTable>> JobTable::Open(
    std::unique_ptr<Database> database, const Ledger& ledger,
    std::string runner) {
  SM4D_RETURN_IF_ERROR(MigrateJobTables(*database));
  std::unique_ptr<JobTable> table(
      new JobTable(std::move(database), ledger, std::move(runner)));
  if (ledger.is_new()) {
    SM4D_RETURN_IF_ERROR(table->database_->Transact(
        [&] { return table->AuthenticateEarlierJobs(); }));
  }
  SM4D_RETURN_IF_ERROR(
      table->database_->Transact([&] { return table->LoadOriginSecret(); }));
  const absl::Status noted =
      table->database_->Transact([&] { return table->InterruptOwnJobs(); });
  // A full disk must not stop the daemon. Their silence interrupts them too.
  if (!absl::IsResourceExhausted(noted)) SM4D_RETURN_IF_ERROR(noted);
  return table;
}

absl::Status JobTable::LoadOriginSecret() {
  SM4D_ASSIGN_OR_RETURN(const SecretBytes fresh, RandomKey(16));
  SM4D_RETURN_IF_ERROR(database_->Execute(
      "INSERT INTO job_secret VALUES (1, $1) ON CONFLICT DO NOTHING",
      {Bytes(fresh)}));
  return database_->Execute("SELECT secret FROM job_secret", {},
                            [&](const SqlRow& row) {
                              origin_secret_ = AsText(row.Blob(0));
                              return absl::OkStatus();
                            });
}

absl::Status JobTable::StoreSpec(std::string_view id, std::string_view caller,
                                 Bytes spec) {
  SM4D_ASSIGN_OR_RETURN(const Mac mac, ledger_.Sign({"job", id, caller, spec}));
  return database_->Execute(
      "UPDATE jobs SET caller = $2, spec = $3, mac = $4 WHERE id = $1",
      {id, caller, spec, Bytes(mac)});
}

absl::Status JobTable::AuthenticateEarlierJobs() {
  std::vector<std::tuple<std::string, std::string, std::string>> jobs;
  SM4D_RETURN_IF_ERROR(database_->Execute(
      "SELECT id, caller, spec FROM jobs WHERE LENGTH(mac) = 0", {},
      [&](const SqlRow& row) {
        jobs.emplace_back(row.Text(0), row.Text(1), row.Text(2));
        return absl::OkStatus();
      }));
  for (const auto& [id, caller, spec] : jobs) {
    SM4D_RETURN_IF_ERROR(StoreSpec(id, caller, AsBytes(spec)));
  }
  return absl::OkStatus();
}

absl::Status CheckAuthentic(const StoredJob& job) {
  if (job.is_authentic) return absl::OkStatus();
  return Error(
      Code::kFailedPrecondition,
      "job {} was altered in the database, or is from another keyring; "
      "cancel it, and give its command again",
      job.id);
}

absl::Status JobTable::InterruptOwnJobs() {
  return database_->Execute(
      "UPDATE jobs SET state = $1 WHERE state <= $2 AND runner = $3",
      {NumberOf(JobState::kInterrupted), NumberOf(JobState::kRunning),
       runner_});
}

absl::StatusOr<std::vector<StoredJob>> JobTable::Select(
    std::string_view condition, const Database::Parameters& parameters) {
  std::vector<StoredJob> jobs;
  SM4D_RETURN_IF_ERROR(database_->Execute(
      fmt::format(
          "SELECT id, created_at, caller, spec, state, error, counts, "
          "bytes_in_hand, runs, run_started_at, touched_at, is_planned, "
          "is_cancelled, mac FROM jobs WHERE {} ORDER BY created_at DESC LIMIT "
          "{}",
          condition, kJobsInPage),
      parameters, [&](const SqlRow& row) -> absl::Status {
        SM4D_ASSIGN_OR_RETURN(jobs.emplace_back(), JobFrom(row));
        SM4D_ASSIGN_OR_RETURN(
            const Mac mac,
            ledger_.Sign({"job", row.Text(0), row.Text(2), row.Blob(3)}));
        jobs.back().is_authentic = EqualInConstantTime(mac, row.Blob(13));
        return absl::OkStatus();
      }));
  return jobs;
}

absl::Status NoSuchJob(std::string_view id) {
  return Error(Code::kNotFound,
               "there is no job {}; `sm4ctl job list` shows them", Quoted(id));
}

absl::StatusOr<StoredJob> JobTable::Find(std::string_view id) {
  if (!IsHexId(id)) return NoSuchJob(id);
  SM4D_ASSIGN_OR_RETURN(std::vector<StoredJob> found, Select("id = $1", {id}));
  if (found.empty()) return NoSuchJob(id);
  return std::move(found[0]);
}

absl::StatusOr<std::vector<StoredJob>> JobTable::List(std::string_view caller,
                                                      int64_t& before) {
  SM4D_ASSIGN_OR_RETURN(
      std::vector<StoredJob> page,
      caller.empty()
          ? Select("created_at < $1", {before})
          : Select("created_at < $1 AND caller = $2", {before, caller}));
  before = page.size() < kJobsInPage ? 0 : page.back().created_at;
  return page;
}

absl::Status JobTable::Save(const StoredJob& job) {
  JobState state = job.state;
  if (job.is_open) {
    state = job.is_planned ? JobState::kRunning : JobState::kListing;
  }
  // No one daemon's restart interrupts a job that a driver has.
  const bool has_driver =
      job.spec.driven && job.is_planned && !job.is_cancelled;
  const std::string counts = Pack(job.counts);
  return database_->Execute(
      "UPDATE jobs SET state = $2, error = $3, counts = $4, "
      "bytes_in_hand = $5, runs = $6, runner = $7, run_started_at = $8, "
      "touched_at = $9, is_planned = $10, is_cancelled = $11 WHERE id = $1",
      {job.id, NumberOf(state), AsBytes(job.error), AsBytes(counts),
       static_cast<int64_t>(job.bytes_in_hand), job.runs,
       has_driver ? std::string_view() : runner_, job.run_started_at,
       job.touched_at, int64_t{job.is_planned}, int64_t{job.is_cancelled}});
}

absl::Status JobTable::Insert(StoredJob& job, Bytes command) {
  SM4D_ASSIGN_OR_RETURN(job.id, NewHexId());
  job.created_at = MillisecondsNow();
  SM4D_RETURN_IF_ERROR(database_->Execute(
      "SELECT COALESCE(MAX(created_at), 0) FROM jobs", {},
      [&](const SqlRow& row) {
        job.created_at = std::max(job.created_at, row.Integer(0) + 1);
        return absl::OkStatus();
      }));
  SM4D_RETURN_IF_ERROR(database_->Execute(
      "DELETE FROM jobs WHERE state > $1 AND id NOT IN (SELECT job FROM "
      "job_notes) "
      "AND id NOT IN (SELECT id FROM jobs ORDER BY created_at DESC LIMIT $2)",
      {NumberOf(JobState::kRunning), kJobsKept - 1}));
  SM4D_RETURN_IF_ERROR(PruneManifests(*database_));
  return database_->Execute(
      "INSERT INTO jobs (id, created_at, caller, command, manifest) VALUES "
      "($1, "
      "$2, $3, $4, $5)",
      {job.id, job.created_at, job.caller, command, job.spec.manifest_id});
}

// What a job wrote shows what is done, so it lists its objects anew. What it
// only read does not, so that keeps its plan.
absl::Status JobTable::Reopen(StoredJob& job) {
  SM4D_ASSIGN_OR_RETURN(const auto pending, PendingTasks(job.id, 0, 1));
  job.is_planned &= job.spec.kind == JobKind::kVerify && !pending.empty();
  if (!job.is_planned) {
    SM4D_RETURN_IF_ERROR(CheckManifestExists(*database_, job.spec.manifest_id));
    job.counts = {};
    for (const char* statement : {"DELETE FROM job_batches WHERE job = $1",
                                  "DELETE FROM job_failures WHERE job = $1"}) {
      SM4D_RETURN_IF_ERROR(database_->Execute(statement, {job.id}));
    }
  }
  job.is_cancelled = false;
  return TakeOver(job);
}

absl::Status JobTable::TakeOver(StoredJob& job) {
  ++job.runs;
  job.is_open = true;
  job.state = job.is_planned ? JobState::kRunning : JobState::kListing;
  job.error.clear();
  job.bytes_in_hand = 0;
  job.run_started_at = job.touched_at = MillisecondsNow();
  return Save(job);
}

absl::StatusOr<JobTable::Claim> JobTable::Start(const JobSpec& spec,
                                                std::string_view caller,
                                                const absl::Status& room) {
  SM4D_ASSIGN_OR_RETURN(const auto command, CommandDigest(spec, caller));
  Claim claim;
  SM4D_RETURN_IF_ERROR(database_->Transact([&]() -> absl::Status {
    SM4D_ASSIGN_OR_RETURN(const auto same,
                          Select("command = $1", {Bytes(command)}));
    const bool is_new = same.empty() || same[0].state == JobState::kDone;
    claim = {is_new ? StoredJob() : same[0], is_new || HasEnded(same[0].state)};
    if (!claim.is_mine) return absl::OkStatus();
    SM4D_RETURN_IF_ERROR(room);
    SM4D_RETURN_IF_ERROR(CheckManifestExists(*database_, spec.manifest_id));
    // Only `job resume` goes back to a listing that may be out of date.
    claim.job.is_planned &=
        !claim.job.is_cancelled && SinceHeartbeat(claim.job) < kListingFresh;
    claim.job.spec = spec;
    claim.job.caller = caller;
    if (is_new) SM4D_RETURN_IF_ERROR(Insert(claim.job, command));
    SM4D_RETURN_IF_ERROR(StoreSpec(claim.job.id, caller, AsBytes(Pack(spec))));
    return Reopen(claim.job);
  }));
  return claim;
}

absl::StatusOr<JobTable::Claim> JobTable::Resume(std::string_view id,
                                                 const absl::Status& room) {
  Claim claim;
  SM4D_RETURN_IF_ERROR(database_->Transact([&]() -> absl::Status {
    SM4D_ASSIGN_OR_RETURN(claim.job, Find(id));
    claim.is_mine =
        HasEnded(claim.job.state) && claim.job.state != JobState::kDone;
    if (!claim.is_mine) return absl::OkStatus();
    SM4D_RETURN_IF_ERROR(CheckAuthentic(claim.job));
    SM4D_RETURN_IF_ERROR(room);
    return Reopen(claim.job);
  }));
  return claim;
}

absl::StatusOr<JobTable::Claim> JobTable::Cancel(std::string_view id) {
  Claim claim;
  SM4D_RETURN_IF_ERROR(database_->Transact([&]() -> absl::Status {
    SM4D_ASSIGN_OR_RETURN(claim.job, Find(id));
    StoredJob& job = claim.job;
    claim.is_mine =
        job.state == JobState::kInterrupted ||
        (job.is_open && job.spec.driven && job.is_planned && !job.is_cancelled);
    if (!claim.is_mine && !job.is_open) return absl::OkStatus();
    job.is_cancelled = true;
    return claim.is_mine
               ? TakeOver(job)
               : database_->Execute(
                     "UPDATE jobs SET is_cancelled = 1 WHERE id = $1", {id});
  }));
  return claim;
}

absl::Status JobTable::AddResult(StoredJob& job, const TaskResult& result) {
  const auto number = static_cast<int64_t>(result.number);
  bool is_first = false;
  SM4D_RETURN_IF_ERROR(database_->Execute(
      "DELETE FROM job_batches WHERE job = $1 AND number = $2 RETURNING number",
      {job.id, number}, [&](const SqlRow& /*row*/) {
        is_first = true;
        return absl::OkStatus();
      }));
  if (is_first) job.counts += result.counts;
  if (!is_first || result.failures.empty()) return absl::OkStatus();
  std::string packed;
  for (const JobEntry& failure : result.failures) packed += Pack(failure);
  return database_->Execute("INSERT INTO job_failures VALUES ($1, $2, $3)",
                            {job.id, number, AsBytes(packed)});
}

absl::Status JobTable::Close(StoredJob& job, const RunEnd& end) {
  job.is_open = false;
  job.state = end.state == JobState::kDone && job.counts.failed_objects > 0
                  ? JobState::kFailed
                  : end.state;
  job.error = end.error;
  if (job.spec.kind == JobKind::kVerify && job.is_planned) {
    return absl::OkStatus();
  }
  return database_->Execute("DELETE FROM job_batches WHERE job = $1", {job.id});
}

absl::StatusOr<std::optional<StoredJob>> JobTable::Record(
    std::string_view id, int64_t run, const RunProgress& progress) {
  std::optional<StoredJob> recorded;
  SM4D_RETURN_IF_ERROR(database_->Transact([&]() -> absl::Status {
    recorded.reset();
    SM4D_ASSIGN_OR_RETURN(StoredJob job, Find(id));
    if (!job.is_open || job.runs != run) return absl::OkStatus();
    auto number = static_cast<int64_t>(progress.first_planned);
    for (const PlannedTask& task : progress.planned) {
      // It is there if an earlier commit's answer was lost.
      SM4D_RETURN_IF_ERROR(database_->Execute(
          "INSERT INTO job_batches VALUES ($1, $2, $3) ON CONFLICT DO NOTHING "
          "RETURNING number",
          {id, number++, AsBytes(task.entries)}, [&](const SqlRow& /*row*/) {
            job.counts.listed_objects += task.objects;
            job.counts.listed_bytes += task.bytes;
            return absl::OkStatus();
          }));
    }
    job.is_planned |= progress.ends_plan;
    for (const TaskResult& result : progress.results) {
      SM4D_RETURN_IF_ERROR(AddResult(job, result));
    }
    job.bytes_in_hand = progress.bytes_in_hand;
    job.touched_at = MillisecondsNow();
    if (progress.end) SM4D_RETURN_IF_ERROR(Close(job, *progress.end));
    recorded = std::move(job);
    return Save(*recorded);
  }));
  return recorded;
}

absl::StatusOr<std::vector<uint64_t>> JobTable::PendingTasks(
    std::string_view id, uint64_t first, int64_t count) {
  std::vector<uint64_t> numbers;
  SM4D_RETURN_IF_ERROR(database_->Execute(
      "SELECT number FROM job_batches WHERE job = $1 AND number >= $2 ORDER BY "
      "number LIMIT $3",
      {id, static_cast<int64_t>(first), count}, [&](const SqlRow& row) {
        numbers.push_back(row.Integer(0));
        return absl::OkStatus();
      }));
  return numbers;
}

absl::StatusOr<std::vector<JobEntry>> JobTable::EntriesOf(std::string_view id,
                                                          uint64_t task) {
  std::vector<JobEntry> entries;
  SM4D_RETURN_IF_ERROR(database_->Execute(
      "SELECT entries FROM job_batches WHERE job = $1 AND number = $2",
      {id, static_cast<int64_t>(task)},
      [&](const SqlRow& row) { return Unpack(AsText(row.Blob(0)), entries); }));
  return entries;
}

absl::StatusOr<std::vector<JobEntry>> JobTable::Failures(std::string_view id,
                                                         int64_t& next) {
  std::vector<JobEntry> failures;
  for (size_t bytes = 0; bytes < kFailurePageBytes;) {
    const int64_t from = std::exchange(next, 0);
    SM4D_RETURN_IF_ERROR(
        database_->Execute("SELECT number, entries FROM job_failures WHERE job "
                           "= $1 AND number >= $2 "
                           "ORDER BY number LIMIT 1",
                           {id, from}, [&](const SqlRow& row) {
                             next = row.Integer(0) + 1;
                             bytes += row.Blob(1).size();
                             return Unpack(AsText(row.Blob(1)), failures);
                           }));
    if (next == 0) break;
  }
  return failures;
}

}  // namespace sm4d
