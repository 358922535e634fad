// What a crash could leave in a bucket. Each thing is noted before it is made.

#ifndef SERVER_STORES_S3_LEFTOVER_H_
#define SERVER_STORES_S3_LEFTOVER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "server/stores/s3/bucket.h"
#include "server/stores/store.h"

namespace sm4d {

// How the last part of a probe's key starts.
inline constexpr std::string_view kProbeName = ".sm4d-probe-";

struct S3Leftover {
  enum class Kind : uint8_t {
    // Every version of the key.
    kProbe,
    // The upload that `upload_ids` names.
    kUpload,
    // An upload whose id is not known. `upload_ids` has those that it is not.
    kUnnamedUpload,
  };

  // With a name of its own, and the present time.
  static S3Leftover New(Kind kind, std::string key);

  // Replaces any earlier note of this.
  absl::Status Note(S3Bucket& bucket, StoreNotes& notes) const;
  absl::Status Forget(StoreNotes& notes) const;
  // Removes it from the bucket, if it is there. The note stays.
  absl::Status Clear(S3Bucket& bucket) const;

  std::string name;
  Kind kind = Kind::kProbe;
  std::string key;
  // Seconds since 1970.
  int64_t made_at = 0;
  std::vector<std::string> upload_ids;
};

// Clears and forgets all that was noted of this bucket.
absl::Status SweepS3(S3Bucket& bucket, StoreNotes& notes);

absl::StatusOr<std::vector<s3::MultipartUpload>> ListUploads(
    S3Bucket& bucket, const std::string& key);

}  // namespace sm4d

#endif  // SERVER_STORES_S3_LEFTOVER_H_
