// The sources of a migration: data under a ctr, gcm, cbc or ecb key.

#ifndef SERVER_JOBS_TRANSFORM_LEGACY_H_
#define SERVER_JOBS_TRANSFORM_LEGACY_H_

#include <memory>

#include "server/jobs/plan/entry.h"
#include "server/jobs/plan/job.h"
#include "server/jobs/transform/plaintext.h"
#include "server/services/key_service.h"

namespace sm4d {

// Whether the spec suits its old key, and guards against sealing noise.
absl::Status CheckMigration(const JobSpec& spec, const KeyAccess& keys);

// By their sizes, as far as those tell.
bool MayBeLegacyOf(const LegacySource& legacy, uint64_t stored_bytes,
                   uint64_t plaintext_bytes);

// Refuses an object for which the job's guard is not enough.
absl::StatusOr<std::unique_ptr<PlaintextReader>> PlaintextOfLegacy(
    StoredObject& stored, const JobSpec& spec, const JobEntry& entry,
    const KeyAccess& keys);

}  // namespace sm4d

#endif  // SERVER_JOBS_TRANSFORM_LEGACY_H_
