#include "server/jobs/control/uploads.h"

#include "common/base/limits.h"
#include "server/jobs/control/ids.h"
#include "server/jobs/plan/job.h"

namespace sm4d {
namespace {

constexpr size_t kMaxManifestPartBytes = kMebibyte;
constexpr uint32_t kMaxManifestParts = 4096;
constexpr int64_t kMaxStoredParts = 16384;
constexpr int64_t kManifestKeptMilliseconds = 24 * 3600 * 1000;
// Longer than an upload's, so that an unfinished one cannot pass for it.
constexpr size_t kManifestIdBytes = 20;

// Empty if there is no such part.
absl::StatusOr<std::string> ChainAt(Database& database, std::string_view id,
                                    int64_t part) {
  std::string chain;
  if (!IsHexId(id)) return chain;
  SM4D_RETURN_IF_ERROR(database.Execute(
      "SELECT chain FROM job_manifests WHERE id = $1 AND part = $2", {id, part},
      [&](const SqlRow& row) {
        chain = AsText(row.Blob(0));
        return absl::OkStatus();
      }));
  return chain;
}

absl::Status MakeRoomForPart(Database& database) {
  SM4D_RETURN_IF_ERROR(PruneManifests(database));
  return database.Execute(
      "SELECT COUNT(*) FROM job_manifests", {}, [](const SqlRow& row) {
        if (row.Integer(0) < kMaxStoredParts) return absl::OkStatus();
        return Error(Code::kResourceExhausted,
                     "the daemon holds its limit of {} parts of manifests; "
                     "each goes a day after its upload, once its jobs are done",
                     kMaxStoredParts);
      });
}

absl::Status AddManifestPart(Database& database, std::string_view caller,
                             const ManifestPart& part, ManifestUpload& upload) {
  const std::string& id = upload.upload_id;
  const int64_t number = part.number;
  std::string before = fmt::format("{}{}", caller, '\0');
  if (number > 0 || !part.upload_id.empty()) {
    SM4D_ASSIGN_OR_RETURN(before, ChainAt(database, id, number - 1));
  }
  if (before.empty() || id.size() == 2 * kManifestIdBytes) {
    return Error(Code::kNotFound,
                 "the upload has no part before part {}; send the parts in "
                 "order, from 0",
                 number);
  }
  SM4D_RETURN_IF_ERROR(MakeRoomForPart(database));
  SM4D_ASSIGN_OR_RETURN(const auto chain, Sm3({AsBytes(before), part.data}));
  SM4D_RETURN_IF_ERROR(database.Execute(
      "DELETE FROM job_manifests WHERE id = $1 AND part >= $2", {id, number}));
  SM4D_RETURN_IF_ERROR(database.Execute(
      "INSERT INTO job_manifests VALUES ($1, $2, $3, $4, $5)",
      {id, number, MillisecondsNow(), Bytes(chain), part.data}));
  if (!part.is_last) return absl::OkStatus();
  upload.manifest_id = Hex(Bytes(chain).first(kManifestIdBytes));
  SM4D_RETURN_IF_ERROR(database.Execute(
      "DELETE FROM job_manifests WHERE id = $1", {upload.manifest_id}));
  return database.Execute("UPDATE job_manifests SET id = $1 WHERE id = $2",
                          {upload.manifest_id, id});
}

}  // namespace

absl::StatusOr<ManifestUpload> StoreManifestPart(Database& database,
                                                 std::string_view caller,
                                                 const ManifestPart& part) {
  if (part.data.size() > kMaxManifestPartBytes ||
      part.number >= kMaxManifestParts) {
    return Error(
        Code::kResourceExhausted,
        "a manifest has at most {} parts of {} MiB; split it between jobs",
        kMaxManifestParts, kMaxManifestPartBytes / kMebibyte);
  }
  ManifestUpload upload = {part.upload_id};
  if (upload.upload_id.empty()) {
    SM4D_ASSIGN_OR_RETURN(upload.upload_id, NewHexId());
  }
  SM4D_RETURN_IF_ERROR(database.Transact(
      [&] { return AddManifestPart(database, caller, part, upload); }));
  return upload;
}

absl::Status CheckManifestExists(Database& database, std::string_view id) {
  if (id.empty()) return absl::OkStatus();
  SM4D_ASSIGN_OR_RETURN(const std::string chain, ChainAt(database, id, 0));
  if (!chain.empty() && id.size() == 2 * kManifestIdBytes) {
    return absl::OkStatus();
  }
  return Error(Code::kNotFound,
               "the daemon does not have that manifest; upload it again");
}

ManifestBytes BytesOfManifest(Database& database, std::string id) {
  return [&database, id = std::move(id),
          next = int64_t{0}]() mutable -> absl::StatusOr<std::string> {
    std::string data;
    SM4D_RETURN_IF_ERROR(database.Execute(
        "SELECT part, data FROM job_manifests WHERE id = $1 AND part >= $2 AND "
        "LENGTH(data) > 0 ORDER BY part LIMIT 1",
        {id, next}, [&](const SqlRow& row) {
          next = row.Integer(0) + 1;
          data = AsText(row.Blob(1));
          return absl::OkStatus();
        }));
    return data;
  };
}

absl::Status PruneManifests(Database& database) {
  return database.Execute(
      "DELETE FROM job_manifests WHERE id IN (SELECT id FROM job_manifests "
      "WHERE "
      "part = 0 AND ABS(stored_at - $1) > $3) AND id NOT IN (SELECT manifest "
      "FROM jobs "
      "WHERE state <> $2)",
      {MillisecondsNow(), static_cast<int64_t>(JobState::kDone),
       kManifestKeptMilliseconds});
}

}  // namespace sm4d
