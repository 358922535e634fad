// Carries out the Decision for one object.

#ifndef SERVER_JOBS_TRANSFORM_OBJECT_WORK_H_
#define SERVER_JOBS_TRANSFORM_OBJECT_WORK_H_

#include <memory>

#include "server/jobs/transform/decision.h"

namespace sm4d {

struct ObjectWork {
  // An error stops the whole job.
  absl::Status CheckBackedUp() const;

  // The work is one of these two. Each makes the draft, if the job writes.
  absl::StatusOr<std::unique_ptr<ObjectTransform>> StartTransform();
  absl::Status Rewrap();

  // Once the copy is in place. False if the source was already gone.
  absl::StatusOr<bool> ReadBackAndDelete();

  SourceObject source;
  Decision decision;
  std::unique_ptr<Draft> draft;
};

}  // namespace sm4d

#endif  // SERVER_JOBS_TRANSFORM_OBJECT_WORK_H_
