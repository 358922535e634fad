// Decides what a job must do with one object. It changes nothing in a store.

#ifndef SERVER_JOBS_TRANSFORM_DECISION_H_
#define SERVER_JOBS_TRANSFORM_DECISION_H_

#include <memory>
#include <string>

#include "server/jobs/transform/origin_tag.h"
#include "server/jobs/transform/source_object.h"

namespace sm4d {

struct Decision {
  bool needs_work = false;
  std::string destination;
  // What is there now, locked, if the copy is to replace it.
  std::unique_ptr<StoredObject> replaced;
  // Null if no object is written.
  KeyLease new_key;
  OriginTag origin_tag;
};

// Opens `source`, and looks at the destination. It may use the worker's queue.
absl::StatusOr<Decision> Decide(SourceObject& source);

}  // namespace sm4d

#endif  // SERVER_JOBS_TRANSFORM_DECISION_H_
