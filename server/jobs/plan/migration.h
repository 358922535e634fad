// How a migration reads its sources, and what guards it against noise.

#ifndef SERVER_JOBS_PLAN_MIGRATION_H_
#define SERVER_JOBS_PLAN_MIGRATION_H_

#include "server/jobs/plan/entry.h"
#include "server/jobs/plan/job.h"
#include "server/services/key_service.h"

namespace sm4d {

// Whether the spec suits its old key, and guards against sealing noise.
absl::Status CheckMigration(const JobSpec& spec, const KeyAccess& keys);

// By their sizes, as far as those tell.
bool MayBeLegacyOf(const LegacySource& legacy, uint64_t stored_bytes,
                   uint64_t plaintext_bytes);

// Refuses an object for which the job's guard is not enough. The result borrows
// from the spec and the entry.
absl::StatusOr<RawCipher> LegacyCipherOf(const JobSpec& spec,
                                         const JobEntry& entry,
                                         const KeyAccess& keys);

}  // namespace sm4d

#endif  // SERVER_JOBS_PLAN_MIGRATION_H_
