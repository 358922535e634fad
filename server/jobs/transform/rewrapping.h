// Wrapping objects' data keys under other keys.

#ifndef SERVER_JOBS_TRANSFORM_REWRAPPING_H_
#define SERVER_JOBS_TRANSFORM_REWRAPPING_H_

#include <span>

#include "common/format/key_material.h"
#include "server/jobs/transform/workbench.h"

namespace sm4d {

struct Rewrapping {
  KeyLease from;
  KeyLease to;
  // The old one and then, if `result` is OK, the new.
  ObjectHeader header;
  absl::Status result;
};

// Each new header is opened again and compared. An error is the engine's.
absl::Status RewrapHeaders(std::span<Rewrapping> headers, Workbench& bench);

}  // namespace sm4d

#endif  // SERVER_JOBS_TRANSFORM_REWRAPPING_H_
