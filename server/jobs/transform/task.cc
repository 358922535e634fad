#include "server/jobs/transform/task.h"

#include <absl/strings/strip.h>

#include <algorithm>
#include <deque>
#include <thread>

#include "server/jobs/transform/legacy.h"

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
  GroupMember(const Desk& desk, const JobEntry& entry)
      : entry(entry), item(desk, entry) {}

  bool is_active() const { return status.ok() && item.needs_work(); }

  const JobEntry& entry;
  JobItem item;
  absl::Status status;
  bool was_deleted = false;
};
using Group = std::deque<GroupMember>;

absl::Status TransformGroup(Group& group, const Desk& desk) {
  std::vector<std::unique_ptr<ObjectTransform>> owned;
  std::vector<ObjectTransform*> transforms;
  for (GroupMember& member : group) {
    if (!member.is_active()) continue;
    auto transform = member.item.StartTransform();
    member.status = transform.status();
    if (transform.ok()) {
      transforms.push_back(owned.emplace_back(*std::move(transform)).get());
    }
  }
  const absl::Status ran =
      ObjectTransform::RunAll(transforms, desk.queue, desk.pace);
  if (!absl::IsAborted(ran)) SM4D_RETURN_IF_ERROR(ran);
  auto transform = transforms.begin();
  for (GroupMember& member : group) {
    if (!member.is_active()) continue;
    member.status = ran.ok() ? (*transform++)->result() : ran;
  }
  return absl::OkStatus();
}

absl::Status RewrapGroup(Group& group, const Desk& desk) {
  std::vector<HeaderRewrap> headers;
  for (const GroupMember& member : group) {
    if (member.is_active()) headers.push_back(member.item.StartRewrapping());
  }
  if (headers.empty()) return absl::OkStatus();
  SM4D_RETURN_IF_ERROR(desk.pace(headers.size() * kObjectHeaderBytes));
  SM4D_RETURN_IF_ERROR(RewrapHeaders(headers, desk.queue));
  auto next = headers.begin();
  for (GroupMember& member : group) {
    if (!member.is_active()) continue;
    const HeaderRewrap& made = *next++;
    member.status = made.result.ok() ? member.item.DraftWithHeader(made.header)
                                     : made.result;
  }
  return absl::OkStatus();
}

void CommitGroup(Group& group, const Desk& desk) {
  std::vector<Draft*> drafts;
  for (const GroupMember& member : group) {
    if (member.is_active()) drafts.push_back(member.item.draft());
  }
  const std::vector<absl::Status> results = desk.copies.Commit(drafts);
  auto result = results.begin();
  for (GroupMember& member : group) {
    if (member.is_active()) member.status = *result++;
    if (!desk.run.job.spec.delete_source || !member.status.ok()) continue;
    const absl::StatusOr<bool> deleted = member.item.ReadBackAndDelete();
    member.status = deleted.status();
    member.was_deleted = deleted.value_or(false);
  }
}

class TaskWorker {
 public:
  TaskWorker(const BatchTools& tools, TaskResult& result)
      : tools_(tools),
        job_(tools.run.job),
        result_(result),
        sources_(job_.source.contents->NewSession(tools.source_notes,
                                                  job_.policy())),
        copies_(job_.is_in_place()
                    ? nullptr
                    : job_.destination.contents->NewSession(
                          tools.destination_notes, job_.policy())) {}

  absl::Status MakeFolder(const JobEntry& folder) {
    SM4D_RETURN_IF_ERROR(tools_.pace(0));
    const std::string copy = job_.DestinationOf(folder.name);
    const absl::Status made =
        copies_->MakeFolder(absl::StripSuffix(copy, "/"), *sources_,
                            absl::StripSuffix(folder.name, "/"));
    if (!made.ok()) CountFailure(folder, made);
    return absl::OkStatus();
  }

  // Gives those that are worth another try, if `may_retry`.
  absl::StatusOr<std::vector<JobEntry>> Work(std::span<const JobEntry> entries,
                                             size_t group_objects,
                                             bool may_retry) {
    std::vector<JobEntry> again;
    while (!entries.empty()) {
      SM4D_ASSIGN_OR_RETURN(const KeyAccess keys, tools_.authorize());
      const Desk desk = {
          tools_.run,   keys,
          *sources_,    copies_ == nullptr ? *sources_ : *copies_,
          tools_.queue, tools_.pace};
      Group group;
      SM4D_RETURN_IF_ERROR(WorkGroup(
          entries.first(std::min(group_objects, entries.size())), desk, group));
      entries = entries.subspan(group.size());
      // Once the job is stopping, that may be all that a failure means.
      absl::Status going_on = tools_.pace(0);
      if (!std::ranges::all_of(group, &absl::Status::ok,
                               &GroupMember::status)) {
        going_on.Update(tools_.authorize().status());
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
  absl::Status WorkGroup(std::span<const JobEntry> entries, const Desk& desk,
                         Group& group) {
    const JobSpec& spec = job_.spec;
    uint64_t bytes = 0;
    const uint64_t full = std::max(kFullGroupBytes, desk.queue.round_bytes());
    for (size_t i = 0; i < entries.size() && bytes < full; ++i) {
      if (job_.is_remote()) SM4D_RETURN_IF_ERROR(desk.pace(0));
      GroupMember& member = group.emplace_back(desk, entries[i]);
      member.status = member.item.Examine();
      if (member.is_active()) SM4D_RETURN_IF_ERROR(member.item.CheckBackedUp());
      bytes += member.item.size();
    }

    if (spec.dry_run || spec.headers_only) return absl::OkStatus();
    SM4D_RETURN_IF_ERROR(spec.kind == JobKind::kRewrap
                             ? RewrapGroup(group, desk)
                             : TransformGroup(group, desk));
    if (job_.writes()) CommitGroup(group, desk);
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
    } else if (member.item.needs_work()) {
      ++counts.changed_objects;
      const bool is_patched = job_.spec.kind == JobKind::kRewrap &&
                              job_.is_in_place() && !job_.is_remote();
      counts.changed_bytes +=
          is_patched ? kObjectHeaderBytes : member.item.size();
    } else {
      ++counts.skipped_objects;
    }
    if (job_.spec.kind != JobKind::kVerify || !member.item.header()) return;
    const KeyId id = member.item.header()->key_id();
    const auto named = keys.Identify(id, Operation::kDecrypt);
    // Damaged headers could name any number of keys.
    KeyTally& tally = counts.keys[std::string(named ? AsText(id) : "")];
    if (named) std::tie(tally.key_name, tally.version) = *named;
    ++(member.entry.revision.empty() ? tally.objects
                                     : tally.noncurrent_objects);
  }

  const BatchTools& tools_;
  const ResolvedJob& job_;
  TaskResult& result_;
  const std::unique_ptr<StoreSession> sources_;
  const std::unique_ptr<StoreSession> copies_;
};

}  // namespace

absl::Status WorkTask(std::span<const JobEntry> entries,
                      const BatchTools& tools, TaskResult& result) {
  TaskWorker worker(tools, result);
  std::vector<JobEntry> objects;
  for (const JobEntry& entry : entries) {
    if (entry.is_folder() && tools.run.job.writes_copies()) {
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

absl::Status CheckSample(JobEntry sample, const BatchTools& tools) {
  const ResolvedJob& job = tools.run.job;
  sample.sha256 = job.spec.legacy.sample_sha256;
  SM4D_ASSIGN_OR_RETURN(const KeyAccess keys, tools.authorize());
  const auto session =
      job.source.contents->NewSession(tools.source_notes, job.policy());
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
  ObjectTransform* const only = &transform;
  SM4D_RETURN_IF_ERROR(
      ObjectTransform::RunAll({&only, 1}, tools.queue, tools.pace));
  SM4D_RETURN_IF_ERROR(transform.result());
  if (transform.plaintext_bytes() > 0) return absl::OkStatus();
  return Error(Code::kInvalidArgument, "it is empty, and so proves nothing");
}

}  // namespace sm4d
