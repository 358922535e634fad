#include "server/stores/s3/leftover.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <aws/core/utils/UUID.h>
#include <aws/s3/model/AbortMultipartUploadRequest.h>
#include <aws/s3/model/DeleteObjectRequest.h>
#include <aws/s3/model/HeadObjectRequest.h>
#include <aws/s3/model/ListMultipartUploadsRequest.h>
#include <aws/s3/model/ListPartsRequest.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <optional>

#include "server/stores/names.h"
#include "server/stores/s3/errors.h"
#include "server/stores/s3/listing.h"

namespace sm4d {
namespace {

constexpr std::string_view kNotePrefix = "s3-";
// Twice as far as S3 lets a client's clock be off.
constexpr int64_t kMostSecondsToCreate = 30 * 60;
// The probe makes fewer, even on a server that ignores every condition.
constexpr int kMostProbeVersions = 32;

absl::Status AbortUpload(S3Bucket& bucket, const std::string& key,
                         const std::string& id) {
  const auto outcome = bucket.client().AbortMultipartUpload(
      bucket.RequestFor<s3::AbortMultipartUploadRequest>(key).WithUploadId(id));
  if (outcome.IsSuccess() || IsMissing(outcome.GetError())) {
    return absl::OkStatus();
  }
  return bucket.Explain(outcome.GetError(), "s3:AbortMultipartUpload");
}

// Ours began after the note and soon after it, and has no parts, since its id
// would have been noted before the first.
absl::Status AbortUnnamedUploads(S3Bucket& bucket, const S3Leftover& leftover) {
  SM4D_ASSIGN_OR_RETURN(const auto uploads, ListUploads(bucket, leftover.key));
  for (const s3::MultipartUpload& upload : uploads) {
    const std::string& id = upload.GetUploadId();
    if (std::ranges::count(leftover.upload_ids, id) > 0) continue;
    if (upload.InitiatedHasBeenSet() &&
        std::abs(upload.GetInitiated().Seconds() - leftover.made_at) >
            kMostSecondsToCreate) {
      continue;
    }
    const auto parts = bucket.client().ListParts(
        bucket.RequestFor<s3::ListPartsRequest>(leftover.key).WithUploadId(id));
    if (!parts.IsSuccess()) {
      if (IsMissing(parts.GetError())) continue;
      return bucket.Explain(parts.GetError(), "s3:ListMultipartUploadParts");
    }
    if (!parts.GetResult().GetParts().empty()) continue;
    SM4D_RETURN_IF_ERROR(AbortUpload(bucket, leftover.key, id));
  }
  return absl::OkStatus();
}

// Newest first, and by id, since a plain delete would only add a marker.
absl::Status RemoveEveryVersion(S3Bucket& bucket, const std::string& key) {
  for (int i = 0; i < kMostProbeVersions; ++i) {
    const auto head = bucket.client().HeadObject(
        bucket.RequestFor<s3::HeadObjectRequest>(key));
    std::string version;
    if (head.IsSuccess()) {
      version = head.GetResult().GetVersionId();
    } else if (head.GetError().GetResponseCode() ==
               Aws::Http::HttpResponseCode::NOT_FOUND) {
      SM4D_ASSIGN_OR_RETURN(version, DeleteMarkerOf(bucket, key));
      if (version.empty()) return absl::OkStatus();
    } else {
      return bucket.Explain(head.GetError(), "s3:GetObject and s3:ListBucket");
    }
    auto request = bucket.RequestFor<s3::DeleteObjectRequest>(key);
    if (!version.empty()) request.SetVersionId(version);
    const auto removed = bucket.client().DeleteObject(request);
    if (!removed.IsSuccess() && !IsMissing(removed.GetError())) {
      return bucket.Explain(removed.GetError(), version.empty()
                                                    ? "s3:DeleteObject"
                                                    : "s3:DeleteObjectVersion");
    }
  }
  return Error(Code::kFailedPrecondition,
               "the server does not delete {}; remove it by hand", Quoted(key));
}

// A note is words: kind, time, then in hex the store's address, the key and the
// ids. Gives nothing for another store's.
std::optional<S3Leftover> ParseNote(const S3Bucket& bucket,
                                    std::string_view name,
                                    std::string_view note) {
  std::vector<std::string> words = absl::StrSplit(note, ' ');
  S3Leftover leftover = {.name = std::string(name)};
  int kind = 0;
  if (!name.starts_with(kNotePrefix) || words.size() < 4 ||
      !absl::SimpleAtoi(words[0], &kind) ||
      !absl::SimpleAtoi(words[1], &leftover.made_at)) {
    return std::nullopt;
  }
  for (std::string& word : std::span(words).subspan(2)) {
    if (!absl::HexStringToBytes(std::string(word), &word)) return std::nullopt;
  }
  if (words[2] != bucket.Address("")) return std::nullopt;
  leftover.kind = static_cast<S3Leftover::Kind>(kind);
  leftover.key = words[3];
  // The database could have been made to name any object.
  if (leftover.kind == S3Leftover::Kind::kProbe &&
      !LeafOf(leftover.key).starts_with(kProbeName)) {
    return std::nullopt;
  }
  leftover.upload_ids.assign(words.begin() + 4, words.end());
  return leftover;
}

}  // namespace

S3Leftover S3Leftover::New(Kind kind, std::string key) {
  const std::string unique = Aws::Utils::UUID::RandomUUID();
  return {.name = std::string(kNotePrefix) + unique,
          .kind = kind,
          .key = std::move(key),
          .made_at = std::time(nullptr)};
}

absl::Status S3Leftover::Note(S3Bucket& bucket, StoreNotes& notes) const {
  std::string note =
      fmt::format("{} {} {} {}", static_cast<int>(kind), made_at,
                  Hex(AsBytes(bucket.Address(""))), Hex(AsBytes(key)));
  for (const std::string& id : upload_ids) note += " " + Hex(AsBytes(id));
  return notes.Put(name, note);
}

absl::Status S3Leftover::Forget(StoreNotes& notes) const {
  return notes.Erase(name);
}

absl::Status S3Leftover::Clear(S3Bucket& bucket) const {
  if (kind == Kind::kProbe) return RemoveEveryVersion(bucket, key);
  if (kind == Kind::kUnnamedUpload) return AbortUnnamedUploads(bucket, *this);
  for (const std::string& id : upload_ids) {
    SM4D_RETURN_IF_ERROR(AbortUpload(bucket, key, id));
  }
  return absl::OkStatus();
}

absl::Status SweepS3(S3Bucket& bucket, StoreNotes& notes) {
  bucket.client();
  return notes.ForEach([&](std::string_view name, std::string_view note) {
    const std::optional<S3Leftover> leftover = ParseNote(bucket, name, note);
    if (!leftover) return absl::OkStatus();
    SM4D_RETURN_IF_ERROR(leftover->Clear(bucket));
    return leftover->Forget(notes);
  });
}

absl::StatusOr<std::vector<s3::MultipartUpload>> ListUploads(
    S3Bucket& bucket, const std::string& key) {
  s3::ListMultipartUploadsRequest request;
  request.WithBucket(bucket.name()).WithPrefix(key);
  request.SetEncodingType(s3::EncodingType::url);
  std::vector<s3::MultipartUpload> uploads;
  while (true) {
    const auto outcome = bucket.client().ListMultipartUploads(request);
    if (!outcome.IsSuccess()) {
      return bucket.Explain(outcome.GetError(),
                            "s3:ListBucketMultipartUploads");
    }
    const auto& page = outcome.GetResult();
    for (const s3::MultipartUpload& upload : page.GetUploads()) {
      // SeaweedFS says that it has encoded keys, and has not.
      if (upload.GetKey() == key ||
          DecodeKey(upload.GetKey(), page.GetEncodingType()) == key) {
        uploads.push_back(upload);
      }
    }
    if (!page.GetIsTruncated()) return uploads;
    if (page.GetNextUploadIdMarker() == request.GetUploadIdMarker()) {
      return EndlessListing();
    }
    request.SetKeyMarker(
        DecodeKey(page.GetNextKeyMarker(), page.GetEncodingType()));
    request.SetUploadIdMarker(page.GetNextUploadIdMarker());
  }
}

}  // namespace sm4d
