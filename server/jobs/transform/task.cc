#include "server/jobs/transform/task.h"

#include <algorithm>
#include <deque>
#include <thread>

#include "server/jobs/transform/legacy.h"
#include "server/jobs/transform/object_work.h"

namespace sm4d {
namespace {

// A group's objects are open at once, and share their Batches and their syncs.
constexpr size_t kMaxGroupObjects = 64;
constexpr uint64_t kFullGroupBytes = 4 * kMebibyte;
// Before each further try at an object that was locked, changed, or with a GPU
// that failed.
constexpr std::array<std::chrono::milliseconds, 2> kRetryPauses = {
    std::chrono::milliseconds(20), std::chrono::milliseconds(200)};

struct GroupMember {
  GroupMember(const WorkerContext& worker, const JobEntry& entry)
      : entry(entry), work{.source = {worker, entry}} {}

  bool is_active() const { return status.ok() && work.decision.needs_work; }

  const JobEntry& entry;
  ObjectWork work;
  absl::Status status;
  bool was_deleted = false;
};
using Group = std::deque<GroupMember>;

absl::Status TransformGroup(Group& group, const WorkerContext& worker) {
  std::vector<std::unique_ptr<ObjectTransform>> owned;
  std::vector<ObjectTransform*> transforms;
  for (GroupMember& member : group) {
    if (!member.is_active()) continue;
    auto transform = member.work.StartTransform();
    member.status = transform.status();
    if (transform.ok()) {
      transforms.push_back(owned.emplace_back(*std::move(transform)).get());
    }
  }
  const absl::Status ran =
      ObjectTransform::RunAll(transforms, worker.queue, worker.pace);
  if (!absl::IsAborted(ran)) SM4D_RETURN_IF_ERROR(ran);
  auto transform = transforms.begin();
  for (GroupMember& member : group) {
    if (!member.is_active()) continue;
    member.status = ran.ok() ? (*transform++)->result() : ran;
  }
  return absl::OkStatus();
}

absl::Status RewrapGroup(Group& group, const WorkerContext& worker) {
  const size_t count = std::ranges::count_if(group, &GroupMember::is_active);
  if (count > 0) SM4D_RETURN_IF_ERROR(worker.pace(count * kObjectHeaderBytes));
  for (GroupMember& member : group) {
    if (member.is_active()) member.status = member.work.Rewrap();
  }
  return absl::OkStatus();
}

void CommitGroup(Group& group, const WorkerContext& worker) {
  std::vector<Draft*> drafts;
  for (const GroupMember& member : group) {
    if (member.is_active()) drafts.push_back(member.work.draft.get());
  }
  const std::vector<absl::Status> results = worker.copies.Commit(drafts);
  auto result = results.begin();
  for (GroupMember& member : group) {
    if (member.is_active()) member.status = *result++;
    if (!worker.run.job.spec.delete_source || !member.status.ok()) continue;
    const absl::StatusOr<bool> deleted = member.work.ReadBackAndDelete();
    member.status = deleted.status();
    member.was_deleted = deleted.value_or(false);
  }
}

std::string_view WithoutSlash(std::string_view folder) {
  return folder.substr(0, folder.size() - (folder.ends_with('/') ? 1 : 0));
}

class TaskWorker {
 public:
  TaskWorker(const TaskContext& task, TaskResult& result)
      : task_(task),
        job_(task.run.job),
        result_(result),
        sources_(
            job_.source.contents->NewSession(task.source_notes, job_.policy())),
        copies_(job_.is_in_place()
                    ? nullptr
                    : job_.destination.contents->NewSession(
                          task.destination_notes, job_.policy())) {}

  absl::Status MakeFolder(const JobEntry& folder) {
    SM4D_RETURN_IF_ERROR(task_.pace(0));
    const std::string copy = job_.DestinationOf(folder.name);
    const absl::Status made = copies_->MakeFolder(WithoutSlash(copy), *sources_,
                                                  WithoutSlash(folder.name));
    if (!made.ok()) CountFailure(folder, made);
    return absl::OkStatus();
  }

  // Gives those that are worth another try, if `may_retry`.
  absl::StatusOr<std::vector<JobEntry>> Work(std::span<const JobEntry> entries,
                                             size_t group_objects,
                                             bool may_retry) {
    std::vector<JobEntry> again;
    while (!entries.empty()) {
      SM4D_ASSIGN_OR_RETURN(const KeyAccess keys, task_.authorize());
      const WorkerContext worker = {
          task_.run,   keys,
          *sources_,   copies_ == nullptr ? *sources_ : *copies_,
          task_.queue, task_.pace};
      Group group;
      SM4D_RETURN_IF_ERROR(
          WorkGroup(entries.first(std::min(group_objects, entries.size())),
                    worker, group));
      entries = entries.subspan(group.size());
      // Once the job is stopping, that may be all that a failure means.
      absl::Status going_on = task_.pace(0);
      if (!std::ranges::all_of(group, &absl::Status::ok,
                               &GroupMember::status)) {
        going_on.Update(task_.authorize().status());
      }
      for (const GroupMember& member : group) {
        if (may_retry && absl::IsAborted(member.status)) {
          again.push_back(member.entry);
        } else if (member.status.ok() || going_on.ok()) {
          Count(member, keys);
        }
      }
      SM4D_RETURN_IF_ERROR(going_on);
    }
    return again;
  }

 private:
  // Takes as many of `entries` as make a group.
  absl::Status WorkGroup(std::span<const JobEntry> entries,
                         const WorkerContext& worker, Group& group) {
    const JobSpec& spec = job_.spec;
    uint64_t bytes = 0;
    const uint64_t full = std::max(kFullGroupBytes, worker.queue.round_bytes());
    for (size_t i = 0; i < entries.size() && bytes < full; ++i) {
      if (job_.is_remote()) SM4D_RETURN_IF_ERROR(worker.pace(0));
      GroupMember& member = group.emplace_back(worker, entries[i]);
      absl::StatusOr<Decision> decision = Decide(member.work.source);
      member.status = decision.status();
      if (decision.ok()) member.work.decision = *std::move(decision);
      if (member.is_active()) SM4D_RETURN_IF_ERROR(member.work.CheckBackedUp());
      bytes += member.work.source.size();
    }

    if (spec.dry_run || spec.headers_only) return absl::OkStatus();
    SM4D_RETURN_IF_ERROR(spec.kind == JobKind::kRewrap
                             ? RewrapGroup(group, worker)
                             : TransformGroup(group, worker));
    if (job_.writes()) CommitGroup(group, worker);
    return absl::OkStatus();
  }

  void CountFailure(const JobEntry& entry, const absl::Status& status) {
    ++result_.counts.failed_objects;
    JobEntry& failure = result_.failures.emplace_back(entry);
    failure.name = job_.Relative(entry.name);
    failure.error = MessageOf(status);
  }

  void Count(const GroupMember& member, const KeyAccess& keys) {
    JobCounts& counts = result_.counts;
    counts.passed_bytes += member.entry.size;
    counts.deleted_sources += member.was_deleted ? 1 : 0;
    if (!member.status.ok()) {
      CountFailure(member.entry, member.status);
    } else if (member.work.decision.needs_work) {
      ++counts.changed_objects;
      const bool is_patched = job_.spec.kind == JobKind::kRewrap &&
                              job_.is_in_place() && !job_.is_remote();
      counts.changed_bytes +=
          is_patched ? kObjectHeaderBytes : member.work.source.size();
    } else {
      ++counts.skipped_objects;
    }
    if (job_.spec.kind != JobKind::kVerify || !member.work.source.header) {
      return;
    }
    const KeyId id = member.work.source.header->key_id();
    const auto named = keys.Identify(id, Operation::kDecrypt);
    // Damaged headers could name any number of keys.
    KeyTally& tally = counts.keys[std::string(named ? AsText(id) : "")];
    if (named) std::tie(tally.key_name, tally.version) = *named;
    ++(member.entry.revision.empty() ? tally.objects
                                     : tally.noncurrent_objects);
  }

  const TaskContext& task_;
  const ResolvedJob& job_;
  TaskResult& result_;
  const std::unique_ptr<StoreSession> sources_;
  const std::unique_ptr<StoreSession> copies_;
};

}  // namespace

absl::Status WorkTask(std::span<const JobEntry> entries,
                      const TaskContext& task, TaskResult& result) {
  TaskWorker worker(task, result);
  std::vector<JobEntry> objects;
  for (const JobEntry& entry : entries) {
    if (entry.is_folder() && task.run.job.writes_copies()) {
      SM4D_RETURN_IF_ERROR(worker.MakeFolder(entry));
    } else {
      objects.push_back(entry);
    }
  }
  SM4D_ASSIGN_OR_RETURN(std::vector<JobEntry> again,
                        worker.Work(objects, kMaxGroupObjects, true));
  // One at a time, since hard links to one file lock each other out.
  for (size_t i = 0; i < kRetryPauses.size() && !again.empty(); ++i) {
    std::this_thread::sleep_for(kRetryPauses[i]);
    SM4D_ASSIGN_OR_RETURN(again,
                          worker.Work(again, 1, i + 1 < kRetryPauses.size()));
  }
  return absl::OkStatus();
}

absl::Status CheckSample(JobEntry sample, const TaskContext& task) {
  const ResolvedJob& job = task.run.job;
  sample.sha256 = job.spec.legacy.sample_sha256;
  SM4D_ASSIGN_OR_RETURN(const KeyAccess keys, task.authorize());
  const auto session =
      job.source.contents->NewSession(task.source_notes, job.policy());
  auto stored = session->Open(sample.name, "", Intent::kRead);
  // It may have been moved already; then each object has its own digest or tag.
  if (absl::IsNotFound(stored.status()) && job.spec.delete_source) {
    return absl::OkStatus();
  }
  SM4D_RETURN_IF_ERROR(stored.status());
  SM4D_ASSIGN_OR_RETURN(auto plaintext,
                        PlaintextOfLegacy(**stored, job.spec, sample, keys));
  ObjectTransform transform(std::move(plaintext));
  SM4D_RETURN_IF_ERROR(transform.digests().Expect(sample));
  SM4D_RETURN_IF_ERROR(transform.RunAlone(task.queue, task.pace));
  if (transform.plaintext_bytes() > 0) return absl::OkStatus();
  return Error(Code::kInvalidArgument, "it is empty, and so proves nothing");
}

}  // namespace sm4d
