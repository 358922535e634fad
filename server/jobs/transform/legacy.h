// The sources of a migration: data in a standard mode.

#ifndef SERVER_JOBS_TRANSFORM_LEGACY_H_
#define SERVER_JOBS_TRANSFORM_LEGACY_H_

#include <memory>

#include "server/jobs/plan/entry.h"
#include "server/jobs/plan/job.h"
#include "server/jobs/transform/plaintext.h"
#include "server/services/key_service.h"

namespace sm4d {

absl::StatusOr<std::unique_ptr<PlaintextReader>> PlaintextOfLegacy(
    StoredObject& stored, const JobSpec& spec, const JobEntry& entry,
    const KeyAccess& keys);

}  // namespace sm4d

#endif  // SERVER_JOBS_TRANSFORM_LEGACY_H_
