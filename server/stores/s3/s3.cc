#include "server/stores/s3/s3.h"

#include <atomic>

#include "server/stores/s3/draft.h"
#include "server/stores/s3/listing.h"
#include "server/stores/s3/probe.h"
#include "server/stores/s3/upload.h"

namespace sm4d {
namespace {

// Enough that a small object takes one request, and little enough that every
// thread can have dozens open.
size_t FirstBytesFor(Intent intent) {
  if (intent == Intent::kPeek) return kObjectHeaderBytes;
  return intent == Intent::kReplaceHeader ? 32 << 10 : 128 << 10;
}

class S3Store : public Store {
 public:
  explicit S3Store(const StoreOptions& options) : bucket_(options) {}

  bool is_remote() const override { return true; }

  std::string Address(std::string_view prefix) const override {
    return bucket_.Address(prefix);
  }

  absl::Status List(std::string_view prefix, bool with_noncurrent,
                    const Visitor& visit) override {
    return ListS3(bucket_, prefix, with_noncurrent, visit);
  }

  absl::Status CheckWritable(std::string_view /*prefix*/,
                             StoreNotes& notes) override {
    SM4D_ASSIGN_OR_RETURN(const bool safe, ProbeConditions(bucket_, notes));
    deletes_ = safe ? Deletes::kSafe : Deletes::kUnsafe;
    return absl::OkStatus();
  }

  absl::Status Sweep(std::string_view /*prefix*/, StoreNotes& notes) override {
    return SweepS3(bucket_, notes);
  }

  std::unique_ptr<StoreSession> NewSession(StoreNotes& notes,
                                           StorePolicy policy) override;

  // Apart from CheckWritable, so that a server that has conditions only for
  // writes still serves the jobs that delete nothing.
  absl::Status CheckDeletes(StoreNotes& notes) {
    // Another daemon may have begun the job.
    if (deletes_ == Deletes::kUntried) {
      SM4D_RETURN_IF_ERROR(CheckWritable("", notes));
    }
    if (deletes_ == Deletes::kSafe) return absl::OkStatus();
    return Error(Code::kFailedPrecondition,
                 "the S3 server does not honour If-Match on DeleteObject, so "
                 "newer data could be deleted; go without --delete-source");
  }

 private:
  enum class Deletes : uint8_t { kUntried, kSafe, kUnsafe };

  S3Bucket bucket_;
  std::atomic<Deletes> deletes_ = Deletes::kUntried;
};

class S3Session : public StoreSession {
 public:
  S3Session(S3Store& store, S3Bucket& bucket, StoreNotes& notes)
      : store_(store), place_{bucket, notes} {}

  absl::StatusOr<std::unique_ptr<StoredObject>> Open(std::string_view name,
                                                     std::string_view revision,
                                                     Intent intent) override {
    SM4D_ASSIGN_OR_RETURN(std::string key, place_.bucket.KeyOf(name));
    return S3Object::Open(place_.bucket, std::move(key), revision,
                          FirstBytesFor(intent));
  }

  absl::StatusOr<std::unique_ptr<Draft>> Create(
      const DraftPlan& plan) override {
    return S3Draft::Create(place_, plan);
  }

  absl::StatusOr<std::unique_ptr<Draft>> CreateWithHeader(
      const DraftPlan& plan, const ObjectHeader& header) override {
    return S3Draft::CreateWithHeader(place_, plan, header);
  }

  std::vector<absl::Status> Commit(std::span<Draft* const> drafts) override {
    std::vector<absl::Status> results;
    for (Draft* draft : drafts) {
      results.push_back(static_cast<S3Draft*>(draft)->Commit());
    }
    return results;
  }

  absl::Status Remove(StoredObject& object) override {
    SM4D_RETURN_IF_ERROR(store_.CheckDeletes(place_.notes));
    return static_cast<S3Object&>(object).Remove();
  }

  // A folder that holds anything needs no marker.
  absl::Status MakeFolder(std::string_view name, StoreSession& /*sources*/,
                          std::string_view /*source_name*/) override {
    if (name.empty()) return absl::OkStatus();
    SM4D_ASSIGN_OR_RETURN(const std::string key, place_.bucket.KeyOf(name));
    const std::string marker = key + "/";
    SM4D_ASSIGN_OR_RETURN(const bool exists,
                          HasKeyStartingWith(place_.bucket, marker));
    if (exists) return absl::OkStatus();
    const absl::Status made = PutWhole(place_.bucket, marker, {}, {}, "");
    return absl::IsAborted(made) ? absl::OkStatus() : made;
  }

 private:
  S3Store& store_;
  S3Workplace place_;
};

std::unique_ptr<StoreSession> S3Store::NewSession(StoreNotes& notes,
                                                  StorePolicy /*policy*/) {
  return std::make_unique<S3Session>(*this, bucket_, notes);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> OpenS3Store(
    const StoreOptions& options) {
  const std::string& endpoint = options.endpoint;
  // The endpoint is not repeated, as it may hold a password.
  if (!endpoint.empty() &&
      (!(endpoint.starts_with("https://") || endpoint.starts_with("http://")) ||
       endpoint.ends_with("//") ||
       endpoint.find_first_of("@?# ") != std::string::npos)) {
    return Error(Code::kInvalidArgument,
                 "an S3 endpoint is https://HOST[:PORT] or http://HOST[:PORT], "
                 "with no credentials in it");
  }
  if (!options.prefix.empty() && !S3Bucket({}).KeyOf(options.prefix).ok()) {
    return Error(Code::kInvalidArgument,
                 "the S3 prefix {} must be UTF-8, with no part that is empty, "
                 "\".\" or \"..\"",
                 Quoted(options.prefix));
  }
  return std::make_unique<S3Store>(options);
}

}  // namespace sm4d
