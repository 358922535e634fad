#include "server/stores/s3/listing.h"

#include <aws/s3/model/GetBucketVersioningRequest.h>
#include <aws/s3/model/HeadObjectRequest.h>
#include <aws/s3/model/ListObjectVersionsRequest.h>
#include <aws/s3/model/ListObjectsV2Request.h>

#include "server/stores/s3/errors.h"
#include "server/stores/s3/probe.h"

namespace sm4d {
namespace {

s3::ListObjectVersionsRequest VersionsRequest(S3Bucket& bucket,
                                              const std::string& start) {
  s3::ListObjectVersionsRequest request;
  request.WithBucket(bucket.name()).WithPrefix(start);
  request.SetEncodingType(s3::EncodingType::url);
  return request;
}

// A prefix covers one key, and a folder of them. The two are asked for apart,
// since "logs" would also bring all of "logs-2020".
class S3Listing {
 public:
  S3Listing(S3Bucket& bucket, std::string key, const Store::Visitor& visit)
      : bucket_(bucket),
        client_(bucket.client()),
        key_(std::move(key)),
        folder_(key_.empty() ? bucket.root() : key_ + "/"),
        visit_(visit) {}

  absl::Status Current() {
    // This comes first, as the reply to a HEAD cannot say what is wrong.
    SM4D_RETURN_IF_ERROR(CurrentInFolder());
    if (key_.empty()) return absl::OkStatus();
    const auto head =
        client_.HeadObject(bucket_.RequestFor<s3::HeadObjectRequest>(key_));
    if (head.IsSuccess()) {
      const uint64_t size = head.GetResult().GetContentLength();
      return size == 0 && IsOnlyAFolder() ? absl::OkStatus()
                                          : Offer(key_, size, "");
    }
    // A policy may allow the folder alone.
    if (IsDenied(head.GetError()) && folder_has_keys_) return absl::OkStatus();
    if (head.GetError().GetResponseCode() ==
        Aws::Http::HttpResponseCode::NOT_FOUND) {
      return absl::OkStatus();
    }
    return bucket_.Explain(head.GetError(), "s3:GetObject");
  }

  absl::Status Noncurrent(std::string_view prefix) {
    const auto versioning = client_.GetBucketVersioning(
        s3::GetBucketVersioningRequest().WithBucket(bucket_.name()));
    if (versioning.IsSuccess() && versioning.GetResult().GetStatus() ==
                                      s3::BucketVersioningStatus::NOT_SET) {
      return absl::OkStatus();
    }
    absl::Status hidden;
    SM4D_RETURN_IF_ERROR(NoncurrentFrom(folder_, hidden));
    if (!key_.empty() && hidden.ok()) {
      SM4D_RETURN_IF_ERROR(NoncurrentFrom(key_, hidden));
    }
    if (hidden.ok()) return absl::OkStatus();
    return visit_({.name = std::string(prefix),
                   .problem = Error(hidden.code(),
                                    "noncurrent versions cannot be seen: {}",
                                    MessageOf(hidden))});
  }

 private:
  // SeaweedFS may answer a HEAD for a folder as for an empty object.
  bool IsOnlyAFolder() const {
    s3::ListObjectsV2Request request;
    request.WithBucket(bucket_.name()).WithPrefix(key_).WithMaxKeys(1);
    request.SetEncodingType(s3::EncodingType::url);
    const auto outcome = client_.ListObjectsV2(request);
    if (!outcome.IsSuccess() || outcome.GetResult().GetName().empty()) {
      return false;
    }
    const auto& page = outcome.GetResult();
    // A key sorts before all that start with it.
    return page.GetContents().empty() ||
           DecodeKey(page.GetContents()[0].GetKey(), page.GetEncodingType()) !=
               key_;
  }

  absl::Status CurrentInFolder() {
    s3::ListObjectsV2Request request;
    request.WithBucket(bucket_.name()).WithPrefix(folder_);
    request.SetEncodingType(s3::EncodingType::url);
    while (true) {
      const auto outcome = client_.ListObjectsV2(request);
      if (!outcome.IsSuccess()) {
        return bucket_.Explain(outcome.GetError(), "s3:ListBucket");
      }
      const auto& page = outcome.GetResult();
      // The SDK takes any XML, or none, for an empty page.
      if (page.GetName().empty()) {
        return Error(Code::kFailedPrecondition,
                     "the reply is no listing of a bucket; check that the "
                     "store's endpoint is an S3 server");
      }
      for (const s3::Object& object : page.GetContents()) {
        const std::string key =
            DecodeKey(object.GetKey(), page.GetEncodingType());
        if (!key.starts_with(folder_)) continue;
        folder_has_keys_ = true;
        SM4D_RETURN_IF_ERROR(Offer(key, object.GetSize(), ""));
      }
      if (!page.GetIsTruncated()) return absl::OkStatus();
      const std::string& next = page.GetNextContinuationToken();
      if (next.empty() || next == request.GetContinuationToken()) {
        return EndlessListing();
      }
      request.SetContinuationToken(next);
    }
  }

  // `start` is the key or the folder. A refusal goes to `hidden`.
  absl::Status NoncurrentFrom(const std::string& start, absl::Status& hidden) {
    const auto is_covered = [&](const std::string& key) {
      return start == folder_ ? key.starts_with(folder_) : key == key_;
    };
    auto request = VersionsRequest(bucket_, start);
    while (true) {
      const auto outcome = client_.ListObjectVersions(request);
      if (!outcome.IsSuccess()) {
        hidden = bucket_.Explain(outcome.GetError(), "s3:ListBucketVersions");
        return MayPass(outcome.GetError()) ? hidden : absl::OkStatus();
      }
      const auto& page = outcome.GetResult();
      for (const s3::ObjectVersion& version : page.GetVersions()) {
        const std::string key =
            DecodeKey(version.GetKey(), page.GetEncodingType());
        if (version.GetIsLatest() || !is_covered(key)) continue;
        SM4D_RETURN_IF_ERROR(
            Offer(key, version.GetSize(), version.GetVersionId()));
      }
      if (!page.GetIsTruncated()) return absl::OkStatus();
      const std::string next =
          DecodeKey(page.GetNextKeyMarker(), page.GetEncodingType());
      const std::string& next_id = page.GetNextVersionIdMarker();
      if (next.empty() || (next == request.GetKeyMarker() &&
                           next_id == request.GetVersionIdMarker())) {
        return EndlessListing();
      }
      // A key sorts before all that start with it.
      if (start != folder_ && next != key_) return absl::OkStatus();
      request = VersionsRequest(bucket_, start).WithKeyMarker(next);
      if (!next_id.empty()) request.SetVersionIdMarker(next_id);
    }
  }

  absl::Status Offer(const std::string& key, uint64_t size,
                     const std::string& revision) {
    const std::string name = key.substr(bucket_.root().size());
    if (name.empty() && size == 0) return absl::OkStatus();
    if (IsProbeKey(key)) return absl::OkStatus();
    if (name.ends_with('/') && size == 0) {
      const bool is_folder =
          bucket_.KeyOf(name.substr(0, name.size() - 1)).ok();
      return is_folder ? visit_({.name = name}) : absl::OkStatus();
    }
    return visit_({.name = name,
                   .size = size,
                   .revision = revision,
                   .problem = bucket_.KeyOf(name).status()});
  }

  S3Bucket& bucket_;
  const Aws::S3::S3Client& client_;
  // Empty for the whole store.
  const std::string key_;
  const std::string folder_;
  const Store::Visitor& visit_;
  bool folder_has_keys_ = false;
};

}  // namespace

absl::Status ListS3(S3Bucket& bucket, std::string_view prefix,
                    bool with_noncurrent, const Store::Visitor& visit) {
  std::string key;
  if (!prefix.empty()) {
    SM4D_ASSIGN_OR_RETURN(key, bucket.KeyOf(prefix));
  }
  S3Listing listing(bucket, std::move(key), visit);
  SM4D_RETURN_IF_ERROR(listing.Current());
  return with_noncurrent ? listing.Noncurrent(prefix) : absl::OkStatus();
}

absl::StatusOr<bool> HasKeyStartingWith(S3Bucket& bucket,
                                        const std::string& start) {
  const Aws::S3::S3Client& client = bucket.client();
  s3::ListObjectsV2Request request;
  request.WithBucket(bucket.name()).WithPrefix(start).WithMaxKeys(1);
  request.SetEncodingType(s3::EncodingType::url);
  const auto outcome = client.ListObjectsV2(request);
  if (outcome.IsSuccess()) return !outcome.GetResult().GetContents().empty();
  return bucket.Explain(outcome.GetError(), "s3:ListBucket");
}

absl::StatusOr<std::string> DeleteMarkerOf(S3Bucket& bucket,
                                           const std::string& key) {
  const auto outcome =
      bucket.client().ListObjectVersions(VersionsRequest(bucket, key));
  if (!outcome.IsSuccess()) {
    if (!MayPass(outcome.GetError())) return "";
    return bucket.Explain(outcome.GetError(), "s3:ListBucketVersions");
  }
  const auto& page = outcome.GetResult();
  for (const s3::DeleteMarkerEntry& marker : page.GetDeleteMarkers()) {
    if (DecodeKey(marker.GetKey(), page.GetEncodingType()) == key) {
      return marker.GetVersionId();
    }
  }
  return "";
}

std::string DecodeKey(const std::string& key, s3::EncodingType encoding) {
  if (encoding != s3::EncodingType::url) return key;
  return Aws::Utils::StringUtils::URLDecode(key.c_str());
}

absl::Status EndlessListing() {
  return Error(Code::kFailedPrecondition,
               "the server cut a listing short, and did not say where it goes "
               "on; use a narrower prefix, or another server");
}

}  // namespace sm4d
