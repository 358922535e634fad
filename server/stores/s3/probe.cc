#include "server/stores/s3/probe.h"

#include <aws/core/utils/UUID.h>
#include <aws/s3/model/DeleteObjectRequest.h>
#include <aws/s3/model/GetObjectLockConfigurationRequest.h>

#include "server/stores/s3/errors.h"
#include "server/stores/s3/upload.h"

namespace sm4d {
namespace {

constexpr size_t kUuidLength = 36;
constexpr std::string_view kProbeContent = "sm4d tests conditional writes";
constexpr char kWrongEtag[] = "\"00000000000000000000000000000000\"";

// `outcome` is that of a write whose condition was false.
absl::Status ExpectRefusal(const absl::Status& outcome,
                           std::string_view condition,
                           std::string_view request) {
  if (absl::IsAborted(outcome)) return absl::OkStatus();
  if (!outcome.ok() && !absl::IsUnimplemented(outcome)) return outcome;
  return Error(Code::kFailedPrecondition,
               "the S3 server does not honour {} on {}, so a job could "
               "overwrite newer data; use a server with conditional writes",
               condition, request);
}

// If so, a probe could not be removed.
absl::StatusOr<bool> LocksNewObjects(S3Bucket& bucket) {
  const auto outcome = bucket.client().GetObjectLockConfiguration(
      s3::GetObjectLockConfigurationRequest().WithBucket(bucket.name()));
  if (outcome.IsSuccess()) {
    const auto& rule =
        outcome.GetResult().GetObjectLockConfiguration().GetRule();
    return rule.GetDefaultRetention().ModeHasBeenSet();
  }
  if (!MayPass(outcome.GetError())) return false;
  return bucket.Explain(outcome.GetError(),
                        "s3:GetBucketObjectLockConfiguration");
}

absl::StatusOr<bool> TryConditions(S3Bucket& bucket, StoreNotes& notes,
                                   const std::string& key, bool may_create) {
  const Bytes content = AsBytes(kProbeContent);
  const auto put = [&](const std::string& replaced_etag) {
    return PutWhole(bucket, key, content, {}, replaced_etag);
  };
  if (may_create) {
    // It is kAborted if a reply was lost.
    const absl::Status made = put("");
    if (!made.ok()) {
      SM4D_RETURN_IF_ERROR(ExpectRefusal(made, "If-None-Match", "PutObject"));
    }
    SM4D_RETURN_IF_ERROR(ExpectRefusal(put(""), "If-None-Match", "PutObject"));
  }
  SM4D_RETURN_IF_ERROR(ExpectRefusal(put(kWrongEtag), "If-Match", "PutObject"));

  SM4D_ASSIGN_OR_RETURN(const auto upload,
                        S3Upload::Start(bucket, notes, key, {}));
  SM4D_RETURN_IF_ERROR(upload->SendPart(content));
  SM4D_RETURN_IF_ERROR(ExpectRefusal(upload->Complete(kWrongEtag), "If-Match",
                                     "CompleteMultipartUpload"));
  // A bucket with locks has versions, so no write or delete there loses data.
  if (!may_create) {
    SM4D_RETURN_IF_ERROR(upload->Close());
    return true;
  }
  SM4D_RETURN_IF_ERROR(ExpectRefusal(upload->Complete(""), "If-None-Match",
                                     "CompleteMultipartUpload"));
  SM4D_RETURN_IF_ERROR(upload->Close());

  const auto removed = bucket.client().DeleteObject(
      bucket.RequestFor<s3::DeleteObjectRequest>(key).WithIfMatch(kWrongEtag));
  if (removed.IsSuccess() || IsUnsupported(removed.GetError())) return false;
  absl::Status refusal = bucket.Explain(removed.GetError(), "s3:DeleteObject");
  if (absl::IsAborted(refusal)) return true;
  if (MayPass(removed.GetError())) return refusal;
  return false;
}

}  // namespace

absl::StatusOr<bool> ProbeConditions(S3Bucket& bucket, StoreNotes& notes) {
  SM4D_ASSIGN_OR_RETURN(const bool locks, LocksNewObjects(bucket));
  const std::string unique = Aws::Utils::UUID::RandomUUID();
  const S3Leftover probe =
      S3Leftover::New(S3Leftover::Kind::kProbe,
                      fmt::format("{}{}{}", bucket.root(), kProbeName, unique));
  SM4D_RETURN_IF_ERROR(probe.Note(bucket, notes));
  absl::StatusOr<bool> found = TryConditions(bucket, notes, probe.key, !locks);
  absl::Status cleared = probe.Clear(bucket);
  if (cleared.ok()) cleared = probe.Forget(notes);
  if (found.ok() && !cleared.ok()) return cleared;
  return found;
}

bool IsProbeKey(std::string_view key) {
  const std::string_view leaf = key.substr(key.rfind('/') + 1);
  return leaf.starts_with(kProbeName) &&
         leaf.size() == kProbeName.size() + kUuidLength;
}

}  // namespace sm4d
