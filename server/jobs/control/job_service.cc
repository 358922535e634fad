#include "server/jobs/control/job_service.h"

#include <absl/strings/numbers.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <set>

#include "common/base/pause.h"
#include "server/jobs/control/ids.h"

namespace sm4d {
namespace {

constexpr size_t kMaxRunningJobs = 8;
constexpr size_t kMaxRunningTasks = 64;
constexpr int64_t kTasksInPage = 10'000;
constexpr auto kLongestWait = std::chrono::milliseconds(60'000);
constexpr auto kPollPeriod = std::chrono::milliseconds(100);

absl::StatusOr<std::string> RunnerName(const std::filesystem::path& state) {
  std::array<char, 256> host = {};
  gethostname(host.data(), host.size() - 1);
  std::error_code ignored;
  SM4D_ASSIGN_OR_RETURN(
      const auto digest,
      Sm3({AsBytes(host.data()),
           AsBytes(std::filesystem::canonical(state, ignored).native())}));
  return Hex(Bytes(digest).first(8));
}

absl::StatusOr<int64_t> PlaceOf(const std::string& page_token, int64_t first) {
  int64_t place = first;
  if (page_token.empty() ||
      (absl::SimpleAtoi(page_token, &place) && place > 0)) {
    return place;
  }
  return Error(Code::kInvalidArgument,
               "the page token is not the next_page_token of a reply");
}

std::string TokenFor(int64_t place) {
  return place == 0 ? "" : std::to_string(place);
}

// With the progress of the tasks that are still in hand.
JobRecord Shown(const StoredJob& job) {
  JobRecord shown = job;
  JobCounts& counts = shown.counts;
  counts.passed_bytes =
      std::min(counts.listed_bytes, counts.passed_bytes + job.bytes_in_hand);
  return shown;
}

}  // namespace

absl::StatusOr<std::unique_ptr<JobService>> JobService::Open(
    const JobOptions& options, const JobResources& resources) {
  SM4D_ASSIGN_OR_RETURN(
      Stores stores,
      Stores::Open(options.stores, resources.state, options.own_files));
  SM4D_ASSIGN_OR_RETURN(
      std::unique_ptr<Database> database,
      OpenDatabase(resources.database, resources.state / "jobs.db",
                   {.name = "the jobs database", .write_ahead_log = true}));
  std::string runner = "this";
  if (database->is_shared()) {
    SM4D_ASSIGN_OR_RETURN(runner, RunnerName(resources.state));
  }
  SM4D_ASSIGN_OR_RETURN(
      std::unique_ptr<JobTable> table,
      JobTable::Open(std::move(database), resources.ledger, runner));
  return std::unique_ptr<JobService>(
      new JobService(options, resources, std::move(stores), std::move(table)));
}

JobService::JobService(const JobOptions& options, const JobResources& resources,
                       Stores stores, std::unique_ptr<JobTable> table)
    : resources_(resources),
      stores_(std::move(stores)),
      table_(std::move(table)),
      run_resources_{*table_,           resources.batcher,
                     resources.buffers, resources.whole_buffers,
                     resources.state,   resources.compute_threads,
                     options.workers},
      ticker_([this](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          Pause(kPollPeriod, stop);
          if (needs_polling_.exchange(false)) {
            control_thread_.Post(Priority::kBulk, [this] { Poll(); });
          }
        }
      }) {}

JobService::~JobService() {
  ticker_ = {};
  Interrupt();
  std::promise<std::list<Running>> taken;
  control_thread_.Post(Priority::kInteractive,
                       [&] { taken.set_value(std::exchange(runs_, {})); });
  // They post to the control thread as they end.
  taken.get_future().get().clear();
  control_thread_.Join();
}

void JobService::Interrupt() {
  control_thread_.Post(Priority::kInteractive, [this] {
    is_stopping_ = true;
    for (const Running& running : runs_) {
      running.run->Stop({JobState::kInterrupted, "its daemon was stopped"});
    }
    Poll();
  });
}

std::vector<Sample> JobService::Totals() const {
  const std::scoped_lock lock(totals_mutex_);
  std::vector<Sample> samples = {
      {"sm4d_jobs_running", "Batch jobs that this daemon is working on.",
       static_cast<double>(jobs_running_)},
      {"sm4d_job_bytes_total",
       "Bytes of the objects that jobs changed or verified.",
       static_cast<double>(totals_.changed_bytes)}};
  for (const auto& [outcome, count] :
       {std::pair("changed", totals_.changed_objects),
        {"skipped", totals_.skipped_objects},
        {"failed", totals_.failed_objects}}) {
    samples.push_back({"sm4d_job_objects_total",
                       "Objects that jobs have passed.",
                       static_cast<double>(count),
                       {{"outcome", outcome}}});
  }
  return samples;
}

template <typename T>
void JobService::Serve(Call call, Reply<T> reply, auto work) {
  control_thread_.Post(Priority::kInteractive,
                       [call = std::move(call), reply = std::move(reply),
                        work = std::move(work)]() mutable {
                         const absl::Status wanted = call.urgency.StillWanted();
                         wanted.ok() ? reply(work(call)) : reply(wanted);
                       });
}

absl::StatusOr<StoredJob> JobService::Find(std::string_view id) {
  const bool runs_here =
      std::ranges::any_of(runs_, [id](const Running& running) {
        return running.run->id() == id && !running.run->has_ended();
      });
  SM4D_ASSIGN_OR_RETURN(StoredJob job, table_->Find(id));
  // A busy disk may hold its heartbeat up.
  if (runs_here && job.is_open) {
    job.state = job.is_planned ? JobState::kRunning : JobState::kListing;
  }
  return job;
}

absl::StatusOr<StoredJob> JobService::FindFor(const Call& call,
                                              std::string_view id) {
  SM4D_ASSIGN_OR_RETURN(StoredJob job, Find(id));
  if (job.caller != call.caller.name && !call.caller.May(Operation::kAdmin)) {
    return NoSuchJob(id);
  }
  call.receipt->subject = "job " + job.id;
  return job;
}

absl::StatusOr<StoredJob> JobService::FindDriven(const Call& call,
                                                 std::string_view id) {
  SM4D_ASSIGN_OR_RETURN(StoredJob job, FindFor(call, id));
  SM4D_RETURN_IF_ERROR(CheckAuthentic(job));
  if (job.spec.driven && job.is_open && job.is_planned && !job.is_cancelled) {
    return job;
  }
  return Error(
      Code::kFailedPrecondition, "job {} is {}, and {}", job.id,
      NameOf(job.is_cancelled ? JobState::kCancelled : job.state),
      job.spec.driven ? "has no batches for a driver" : "takes no driver");
}

absl::StatusOr<ResolvedJob> JobService::Resolve(const Call& call,
                                                JobSpec spec) {
  SM4D_ASSIGN_OR_RETURN(
      ResolvedJob job,
      ResolvedJob::Make(std::move(spec), call.caller, stores_));
  SM4D_RETURN_IF_ERROR(job.Check(call.caller, resources_.keys.AccessFor(call)));
  return job;
}

absl::Status JobService::RoomFor(RunKind kind) const {
  if (is_stopping_) return Error(Code::kUnavailable, "the daemon is stopping");
  const auto count = static_cast<size_t>(
      std::ranges::count_if(runs_, [kind](const Running& running) {
        return running.run->kind() == kind && !running.run->has_ended();
      }));
  const bool is_task = kind == RunKind::kOneTask;
  if (count < (is_task ? kMaxRunningTasks : kMaxRunningJobs)) {
    return absl::OkStatus();
  }
  return Overloaded(Error(Code::kResourceExhausted,
                          "the daemon already runs {} {}; wait for one to end",
                          count, is_task ? "batches" : "jobs"));
}

void JobService::Launch(const Call& call, RunRequest request, Ended ended) {
  // It outlives the call, and so keeps nothing of it but who made it.
  Call owner = {.caller = call.caller, .token_id = call.token_id};
  std::erase_if(pacers_,
                [](const auto& entry) { return entry.second.expired(); });
  request.pacer = pacers_[request.job.id].lock();
  if (request.pacer == nullptr) {
    pacers_[request.job.id] = request.pacer = std::make_shared<Pacer>();
  }
  request.authorize =
      [this, owner, job = request.resolved](
          std::shared_ptr<Receipt> receipt) -> absl::StatusOr<KeyAccess> {
    Call now = owner;
    now.receipt = std::move(receipt);
    SM4D_ASSIGN_OR_RETURN(now.caller, resources_.gate.CallerNow(owner));
    KeyAccess keys = resources_.keys.AccessFor(now);
    SM4D_RETURN_IF_ERROR(job.Check(now.caller, keys));
    return keys;
  };
  request.count = [this](JobCounts counts) {
    counts.keys.clear();
    const std::scoped_lock lock(totals_mutex_);
    totals_ += counts;
  };
  const auto wanted = std::make_shared<Urgency>();
  if (request.kind == RunKind::kOneTask) *wanted = call.urgency;
  request.done = [this, owner, wanted, job = request.job,
                  ended = std::move(ended)](
                     absl::Status status, const JobCounts& counts,
                     std::shared_ptr<Receipt> receipt) mutable {
    owner.receipt = std::move(receipt);
    LogEnd(owner, job, status, counts);
    control_thread_.Post(
        Priority::kInteractive,
        [this, wanted, status, ended = std::move(ended)]() mutable {
          *wanted = {};
          if (ended) ended(status);
          Poll();
        });
  };
  if (request.kind == RunKind::kRun) {
    spdlog::info("job {} ({} {}) was {} by {}", request.job.id,
                 NameOf(request.job.spec.kind), Quoted(request.job.spec.source),
                 request.job.runs > 1 ? "resumed" : "started",
                 call.caller.name);
  }
  call.receipt->subject = "job " + request.job.id;
  runs_.push_back(
      {std::make_unique<JobRun>(run_resources_, std::move(request)), wanted});
  Poll();
}

void JobService::LogEnd(const Call& call, const StoredJob& job,
                        const absl::Status& status, const JobCounts& counts) {
  Receipt& receipt = *call.receipt;
  const JobSpec& spec = job.spec;
  receipt.subject =
      fmt::format("job {}: {} {}{}{}{}", job.id, NameOf(spec.kind), spec.source,
                  spec.destination.empty() ? "" : " to ", spec.destination,
                  spec.dry_run ? " (dry run)" : "");
  receipt.items = counts.changed_objects + counts.failed_objects;
  receipt.failed_items = counts.failed_objects;
  receipt.bytes_in = counts.changed_bytes;
  // A failure shows in every call.
  resources_.gate.Audit({.method = {"JobWork"}, .call = call}, status)
      .IgnoreError();
  if (spec.driven && status.ok()) return;
  spdlog::info("job {} has stopped: {} done, {} skipped, {} failed{}{}", job.id,
               counts.changed_objects, counts.skipped_objects,
               counts.failed_objects, status.ok() ? "" : "; ",
               MessageOf(status));
}

void JobService::Poll() {
  runs_.remove_if(
      [](const Running& running) { return running.run->has_ended(); });
  std::set<std::string_view> ids;
  for (const auto& [run, wanted] : runs_) {
    ids.insert(run->id());
    if (!wanted->StillWanted().ok()) {
      run->Stop({JobState::kInterrupted, "its driver has gone"});
    }
  }
  jobs_running_ = ids.size();

  std::map<std::string, absl::StatusOr<StoredJob>> found;
  waiters_.remove_if([&](Waiter& waiter) {
    const auto [place, is_new] = found.try_emplace(waiter.id);
    if (is_new) place->second = Find(waiter.id);
    const absl::StatusOr<StoredJob>& job = place->second;
    if (!job.ok()) {
      waiter.reply(job.status());
    } else if (HasEnded(job->state) || Clock::now() >= waiter.until ||
               (is_stopping_ && !ids.contains(waiter.id)) ||
               !waiter.call.urgency.StillWanted().ok()) {
      waiter.reply(Shown(*job));
    } else {
      return false;
    }
    return true;
  });
  needs_polling_ = !runs_.empty() || !waiters_.empty();
}

void JobService::UploadManifest(Call call, ManifestPart part,
                                Reply<ManifestUpload> reply) {
  Serve(std::move(call), std::move(reply),
        [this, part = std::move(part)](const Call& call) {
          return StoreManifestPart(table_->database(), call.caller.name, part);
        });
}

void JobService::Start(Call call, JobSpec spec, Reply<JobRecord> reply) {
  Serve(std::move(call), std::move(reply),
        [this, spec = std::move(spec)](
            const Call& call) -> absl::StatusOr<JobRecord> {
          SM4D_ASSIGN_OR_RETURN(ResolvedJob resolved, Resolve(call, spec));
          SM4D_RETURN_IF_ERROR(
              resolved.CheckBackedUp(resources_.keys.AccessFor(call)));
          SM4D_ASSIGN_OR_RETURN(const JobTable::Claim claim,
                                table_->Start(resolved.spec, call.caller.name,
                                              RoomFor(RunKind::kRun)));
          if (claim.is_mine) {
            Launch(call, {RunKind::kRun, claim.job, std::move(resolved)});
          }
          return Shown(claim.job);
        });
}

void JobService::Resume(Call call, std::string id, Reply<JobRecord> reply) {
  Serve(std::move(call), std::move(reply),
        [this,
         id = std::move(id)](const Call& call) -> absl::StatusOr<JobRecord> {
          SM4D_ASSIGN_OR_RETURN(const StoredJob job, FindFor(call, id));
          SM4D_ASSIGN_OR_RETURN(ResolvedJob resolved, Resolve(call, job.spec));
          SM4D_ASSIGN_OR_RETURN(const JobTable::Claim claim,
                                table_->Resume(id, RoomFor(RunKind::kRun)));
          resolved.spec = claim.job.spec;
          if (claim.is_mine) {
            Launch(call, {RunKind::kRun, claim.job, std::move(resolved)});
          }
          return Shown(claim.job);
        });
}

void JobService::Cancel(Call call, std::string id, Reply<JobRecord> reply) {
  Serve(std::move(call), std::move(reply),
        [this,
         id = std::move(id)](const Call& call) -> absl::StatusOr<JobRecord> {
          SM4D_RETURN_IF_ERROR(FindFor(call, id).status());
          if (is_stopping_) return RoomFor(RunKind::kCancel);
          SM4D_ASSIGN_OR_RETURN(const JobTable::Claim claim,
                                table_->Cancel(id));
          for (const Running& running : runs_) {
            if (running.run->id() == id) {
              running.run->Stop({JobState::kCancelled});
            }
          }
          if (!claim.is_mine) return Shown(claim.job);
          // Clearing up takes no grant, so that a job can always be ended.
          auto resolved =
              ResolvedJob::Make(claim.job.spec, Administrator(), stores_);
          if (resolved.ok()) {
            Launch(call, {RunKind::kCancel, claim.job, *std::move(resolved)});
            return Shown(claim.job);
          }
          const RunEnd end = {
              JobState::kCancelled,
              "nothing was cleared up: " + MessageOf(resolved.status())};
          SM4D_ASSIGN_OR_RETURN(
              const auto job, table_->Record(id, claim.job.runs, {.end = end}));
          return Shown(job.value_or(claim.job));
        });
}

void JobService::Get(Call call, std::string id, std::chrono::milliseconds wait,
                     Reply<JobRecord> reply) {
  Waiter waiter = {std::move(call), std::move(id),
                   Clock::now() + std::min(wait, kLongestWait),
                   std::move(reply)};
  control_thread_.Post(
      Priority::kInteractive, [this, waiter = std::move(waiter)]() mutable {
        const absl::StatusOr<StoredJob> job = FindFor(waiter.call, waiter.id);
        if (!job.ok()) return waiter.reply(job.status());
        if (HasEnded(job->state) || Clock::now() >= waiter.until) {
          return waiter.reply(Shown(*job));
        }
        waiters_.push_back(std::move(waiter));
        needs_polling_ = true;
      });
}

void JobService::List(Call call, std::string page_token,
                      Reply<JobPage<JobRecord>> reply) {
  Serve(std::move(call), std::move(reply),
        [this, page_token = std::move(page_token)](
            const Call& call) -> absl::StatusOr<JobPage<JobRecord>> {
          SM4D_ASSIGN_OR_RETURN(int64_t before, PlaceOf(page_token, INT64_MAX));
          const bool sees_all = call.caller.May(Operation::kAdmin);
          SM4D_ASSIGN_OR_RETURN(
              const std::vector<StoredJob> jobs,
              table_->List(sees_all ? "" : call.caller.name, before));
          JobPage<JobRecord> page = {.next_token = TokenFor(before)};
          std::ranges::transform(jobs, std::back_inserter(page.items), Shown);
          return page;
        });
}

void JobService::ListFailures(Call call, std::string id, std::string page_token,
                              ReportFormat format, Reply<FailurePage> reply) {
  Serve(std::move(call), std::move(reply),
        [this, id = std::move(id), page_token = std::move(page_token),
         format](const Call& call) -> absl::StatusOr<FailurePage> {
          SM4D_ASSIGN_OR_RETURN(const StoredJob job, FindFor(call, id));
          SM4D_ASSIGN_OR_RETURN(int64_t next, PlaceOf(page_token, 0));
          FailurePage page;
          SM4D_ASSIGN_OR_RETURN(page.items, table_->Failures(id, next));
          page.next_token = TokenFor(next);
          page.report = ReportPage(page.items, format, page_token.empty(),
                                   job.spec.sheet);
          return page;
        });
}

void JobService::ListTasks(Call call, std::string id, std::string page_token,
                           Reply<JobPage<uint64_t>> reply) {
  Serve(std::move(call), std::move(reply),
        [this, id = std::move(id), page_token = std::move(page_token)](
            const Call& call) -> absl::StatusOr<JobPage<uint64_t>> {
          SM4D_RETURN_IF_ERROR(FindDriven(call, id).status());
          SM4D_ASSIGN_OR_RETURN(const int64_t first, PlaceOf(page_token, 0));
          JobPage<uint64_t> page;
          SM4D_ASSIGN_OR_RETURN(page.items,
                                table_->PendingTasks(id, first, kTasksInPage));
          if (page.items.size() == kTasksInPage) {
            page.next_token = TokenFor(page.items.back() + 1);
          }
          return page;
        });
}

void JobService::RunTask(Call call, std::string id, uint64_t task,
                         Reply<std::monostate> reply) {
  LaunchForDriver(
      std::move(call), std::move(id), RunKind::kOneTask, task,
      [reply = std::move(reply)](const absl::Status& status) mutable {
        status.ok() ? reply(std::monostate()) : reply(status);
      });
}

void JobService::Finish(Call call, std::string id, Reply<JobRecord> reply) {
  LaunchForDriver(call, id, RunKind::kFinish, 0,
                  [this, call, id, reply = std::move(reply)](
                      const absl::Status& status) mutable {
                    // It may have been finished before, by a call whose reply
                    // was lost.
                    const absl::StatusOr<StoredJob> job = FindFor(call, id);
                    if (job.ok() && !job->is_open) return reply(Shown(*job));
                    reply(status.ok() ? job.status() : status);
                  });
}

void JobService::LaunchForDriver(Call call, std::string id, RunKind kind,
                                 uint64_t task, Ended ended) {
  control_thread_.Post(
      Priority::kInteractive, [this, call = std::move(call), id = std::move(id),
                               kind, task, ended = std::move(ended)]() mutable {
        const auto prepare = [&]() -> absl::StatusOr<RunRequest> {
          SM4D_ASSIGN_OR_RETURN(StoredJob job, FindDriven(call, id));
          SM4D_RETURN_IF_ERROR(RoomFor(kind));
          SM4D_ASSIGN_OR_RETURN(ResolvedJob resolved, Resolve(call, job.spec));
          if (kind == RunKind::kFinish) {
            SM4D_ASSIGN_OR_RETURN(const auto pending,
                                  table_->PendingTasks(id, 0, 1));
            if (!pending.empty()) {
              return Error(Code::kFailedPrecondition,
                           "batch {} of job {} has no result yet", pending[0],
                           id);
            }
          }
          return RunRequest{kind, std::move(job), std::move(resolved), task};
        };
        absl::StatusOr<RunRequest> request = prepare();
        if (!request.ok()) return ended(request.status());
        Launch(call, *std::move(request), std::move(ended));
      });
}

}  // namespace sm4d
