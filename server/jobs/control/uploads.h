// Manifests as they were uploaded, kept in the jobs database for resuming.

#ifndef SERVER_JOBS_CONTROL_UPLOADS_H_
#define SERVER_JOBS_CONTROL_UPLOADS_H_

#include <string>

#include "server/db/database.h"
#include "server/jobs/plan/manifest.h"

namespace sm4d {

struct ManifestPart {
  std::string upload_id;
  uint32_t number = 0;
  Bytes data;
  bool is_last = false;
};

struct ManifestUpload {
  std::string upload_id;
  std::string manifest_id;
};

absl::StatusOr<ManifestUpload> StoreManifestPart(Database& database,
                                                 std::string_view caller,
                                                 const ManifestPart& part);

// An empty id passes.
absl::Status CheckManifestExists(Database& database, std::string_view id);
ManifestBytes BytesOfManifest(Database& database, std::string id);

// Drops those that are a day old, unless a job that is not done has them.
absl::Status PruneManifests(Database& database);

}  // namespace sm4d

#endif  // SERVER_JOBS_CONTROL_UPLOADS_H_
