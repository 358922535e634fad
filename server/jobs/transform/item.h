// One object's part in a job: what it needs, and the means to do that.

#ifndef SERVER_JOBS_TRANSFORM_ITEM_H_
#define SERVER_JOBS_TRANSFORM_ITEM_H_

#include <memory>
#include <optional>
#include <string>

#include "server/jobs/plan/resolved_job.h"
#include "server/jobs/transform/object_transform.h"
#include "server/jobs/transform/origin_tag.h"
#include "server/jobs/transform/rewrap.h"

namespace sm4d {

// What stays the same throughout a run.
struct RunFacts {
  ResolvedJob job;
  std::string id;
  std::string origin_secret;
};

// What one worker has at hand for a group of objects.
struct Desk {
  const RunFacts& run;
  const KeyAccess& keys;
  StoreSession& sources;
  // The same session, for work in place.
  StoreSession& copies;
  CipherQueue& queue;
  const Pace& pace;
};

class JobItem {
 public:
  JobItem(const Desk& desk, const JobEntry& entry)
      : control_thread_(desk), job_(desk.run.job), entry_(entry) {}

  // Opens the source and looks at the destination. It may use the queue.
  absl::Status Examine();
  bool needs_work() const { return needs_work_; }
  // For one that needs work. An error stops the whole job.
  absl::Status CheckBackedUp() const;

  uint64_t size() const { return source_ == nullptr ? 0 : source_->size; }
  // Of the source, as far as Examine came.
  const std::optional<ObjectHeader>& header() const { return header_; }

  // The work is either a ObjectTransform, or a HeaderRewrap and then
  // DraftWithHeader.
  absl::StatusOr<std::unique_ptr<ObjectTransform>> StartTransform();
  HeaderRewrap StartRewrapping() const {
    return {old_key_, new_key_, *header_};
  }
  absl::Status DraftWithHeader(const ObjectHeader& header);
  // Null unless there is something to commit.
  Draft* draft() const { return draft_.get(); }

  // Once the copy is in place. False if the source was already gone.
  absl::StatusOr<bool> ReadBackAndDelete();

 private:
  enum class Copy : uint8_t { kCurrent, kOutdated, kForeign };
  struct Kinship {
    OriginTag::Match match;
    bool was_moved;
  };

  absl::Status CountUses();
  absl::Status ExcuseMissingSource(const absl::Status& status);
  absl::Status LeaseNewKey(size_t uses);
  // `moves` is for a copy whose source is to be deleted.
  OriginTag TagOfCopy(bool moves) const;
  absl::StatusOr<Kinship> KinshipOf(const ObjectHeader& copy) const;
  absl::Status ExamineInPlace();
  absl::Status ExamineDestination();
  absl::StatusOr<Copy> Judge(StoredObject& copy);
  bool MayHoldSource(uint64_t plaintext_bytes) const;
  absl::StatusOr<Copy> JudgePlaintext(StoredObject& copy);
  absl::StatusOr<bool> HoldsSamePlaintext(StoredObject& copy,
                                          const ObjectHeader& header,
                                          KeyLease key);

  absl::StatusOr<std::unique_ptr<PlaintextReader>> ReadSource();
  absl::Status LearnSourceDigest();
  absl::Status RunAlone(ObjectTransform& transform);
  DraftPlan Plan(uint64_t most_bytes);

  const Desk& control_thread_;
  const ResolvedJob& job_;
  const JobEntry& entry_;
  bool needs_work_ = false;

  std::unique_ptr<StoredObject> source_;
  std::optional<ObjectHeader> header_;
  std::string_view context_;
  KeyLease old_key_;
  // Empty until all of the plaintext has passed.
  std::string source_sha256_;

  std::string destination_;
  std::unique_ptr<StoredObject> replaced_;
  KeyLease new_key_;
  OriginTag origin_tag_;
  std::unique_ptr<Draft> draft_;
};

}  // namespace sm4d

#endif  // SERVER_JOBS_TRANSFORM_ITEM_H_
