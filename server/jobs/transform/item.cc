#include "server/jobs/transform/item.h"

#include <algorithm>

#include "server/jobs/plan/manifest.h"
#include "server/jobs/transform/legacy.h"
#include "server/stores/names.h"

namespace sm4d {
namespace {

absl::StatusOr<ObjectHeader> ReadObjectHeader(StoredObject& stored) {
  sm4::Secret<std::array<uint8_t, kObjectHeaderBytes>> start;
  const MutableBytes read =
      MutableBytes(start).first(std::min<uint64_t>(stored.size, start.size()));
  SM4D_RETURN_IF_ERROR(stored.ReadAt(0, read));
  return ObjectHeader::Parse(read);
}

// As against one that could not be read.
bool IsWrongContent(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsDataLoss(status);
}

absl::Status AboutCopy(const absl::Status& status) {
  if (status.ok()) return status;
  return Error(status.code(), "its destination: {}", MessageOf(status));
}

Intent IntentFor(const ResolvedJob& job) {
  const JobSpec& spec = job.spec;
  if (spec.dry_run || spec.headers_only) return Intent::kPeek;
  const bool replaces = job.drops_sources();
  if (spec.kind == JobKind::kRewrap) {
    return replaces ? Intent::kReplaceHeader : Intent::kPeek;
  }
  return replaces ? Intent::kReplace : Intent::kRead;
}

}  // namespace

absl::Status JobItem::Examine() {
  if (!entry_.error.empty()) return absl::FailedPreconditionError(entry_.error);
  SM4D_RETURN_IF_ERROR(CheckObjectName(entry_.name));
  context_ = job_.ContextOf(entry_);
  SM4D_RETURN_IF_ERROR(CheckContext(AsBytes(context_)));
  SM4D_RETURN_IF_ERROR(CheckContext(AsBytes(job_.NewContextOf(entry_))));
  const JobKind kind = job_.spec.kind;
  if (!entry_.revision.empty() && kind != JobKind::kVerify) {
    return Error(Code::kInvalidArgument,
                 "only verify takes a noncurrent version, which cannot change");
  }
  destination_ = job_.DestinationOf(entry_.name);
  auto opened = control_thread_.sources.Open(entry_.name, entry_.revision,
                                             IntentFor(job_));
  if (absl::IsNotFound(opened.status())) {
    return ExcuseMissingSource(opened.status());
  }
  SM4D_ASSIGN_OR_RETURN(source_, std::move(opened));
  if (kind != JobKind::kEncrypt && kind != JobKind::kMigrate) {
    SM4D_ASSIGN_OR_RETURN(header_, ReadObjectHeader(*source_));
    SM4D_RETURN_IF_ERROR(PlaintextBytesOfObject(source_->size).status());
  }
  SM4D_RETURN_IF_ERROR(LeaseNewKey(0));
  needs_work_ = true;
  if (kind != JobKind::kVerify) {
    SM4D_RETURN_IF_ERROR(job_.is_in_place() ? ExamineInPlace()
                                            : ExamineDestination());
  }
  if (!needs_work_) return absl::OkStatus();
  if (job_.drops_sources()) SM4D_RETURN_IF_ERROR(source_->CheckIdle());
  if (replaced_ != nullptr) {
    SM4D_RETURN_IF_ERROR(AboutCopy(replaced_->CheckIdle()));
  }
  if (kind == JobKind::kMigrate && job_.spec.dry_run) {
    return ReadSource().status();
  }
  return CountUses();
}

absl::Status JobItem::CheckBackedUp() const {
  if (new_key_ == nullptr) return absl::OkStatus();
  return job_.CheckBackedUp(
      control_thread_.keys,
      header_ ? std::optional(header_->key_id()) : std::nullopt, new_key_->id);
}

// It may have been renamed, or its store unmounted, and so still need the work.
absl::Status JobItem::ExcuseMissingSource(const absl::Status& status) {
  absl::Status missing =
      job_.spec.manifest_id.empty()
          ? Error(Code::kNotFound,
                  "it has gone since it was listed; run the "
                  "job again, to list anew")
          : ExplainMissingName(status, job_.Relative(entry_.name),
                               job_.spec.sheet);
  if (!job_.spec.delete_source) return missing;
  const auto copy =
      control_thread_.copies.Open(destination_, "", Intent::kPeek);
  if (!copy.ok()) return missing;
  const absl::StatusOr<ObjectHeader> header = ReadObjectHeader(**copy);
  if (!header.ok()) return missing;
  SM4D_ASSIGN_OR_RETURN(const Kinship kinship, KinshipOf(*header));
  return kinship.match == OriginTag::Match::kForeign ? missing
                                                     : absl::OkStatus();
}

absl::Status JobItem::LeaseNewKey(size_t uses) {
  const JobSpec& spec = job_.spec;
  if (spec.kind == JobKind::kVerify || spec.kind == JobKind::kDecrypt) {
    return absl::OkStatus();
  }
  SM4D_ASSIGN_OR_RETURN(
      new_key_, spec.key_name.empty()
                    ? control_thread_.keys.LeaseNewestOf(header_->key_id(),
                                                         uses, job_.writing())
                    : control_thread_.keys.LeaseToEncrypt(spec.key_name, uses,
                                                          job_.writing()));
  return absl::OkStatus();
}

// A version that nothing needs any more may be disabled, so the old one is
// leased only now.
absl::Status JobItem::CountUses() {
  const size_t uses = job_.spec.dry_run || job_.spec.headers_only ? 0 : 1;
  SM4D_RETURN_IF_ERROR(LeaseNewKey(uses));
  if (!header_) return absl::OkStatus();
  SM4D_ASSIGN_OR_RETURN(old_key_, control_thread_.keys.LeaseToDecrypt(
                                      header_->key_id(), uses, job_.reading()));
  return absl::OkStatus();
}

OriginTag JobItem::TagOfCopy(bool moves) const {
  const JobSpec& spec = job_.spec;
  const std::string_view secret = control_thread_.run.origin_secret;
  const std::string_view context = job_.NewContextOf(entry_);
  const std::string_view again =
      spec.again ? control_thread_.run.id : std::string_view();
  if (job_.is_in_place()) {
    return {secret, {context}, {AsText(new_key_->id), again}};
  }
  // Rotating a key is no reason to encrypt or migrate anything again.
  const std::string_view key = spec.kind == JobKind::kReencrypt
                                   ? AsText(new_key_->id)
                                   : std::string_view(spec.key_name);
  const LegacySource& legacy = spec.legacy;
  const std::string reading = fmt::format(
      "{} {} {} {} {}", legacy.key_name, legacy.version, legacy.unpadded,
      static_cast<int>(legacy.encoding), legacy.iv_prefix_length);
  return {secret,
          {moves ? "move" : "copy", NameOf(spec.kind), job_.source.store,
           entry_.name},
          {source_ == nullptr ? "" : source_->fingerprint, context, key, again,
           reading, entry_.iv.value_or(legacy.iv), entry_.sha256.value_or(""),
           entry_.sm3.value_or(""), entry_.md5.value_or("")}};
}

absl::StatusOr<JobItem::Kinship> JobItem::KinshipOf(
    const ObjectHeader& copy) const {
  for (const bool was_moved : {false, true}) {
    SM4D_ASSIGN_OR_RETURN(const OriginTag::Match match,
                          TagOfCopy(was_moved).Compare(copy.salt));
    if (match != OriginTag::Match::kForeign) return Kinship{match, was_moved};
  }
  return Kinship{OriginTag::Match::kForeign, false};
}

absl::Status JobItem::ExamineInPlace() {
  const bool has_new_key = header_->key_id() == new_key_->id;
  if (job_.spec.kind == JobKind::kRewrap) {
    needs_work_ = !has_new_key;
    return absl::OkStatus();
  }
  origin_tag_ = TagOfCopy(false);
  SM4D_ASSIGN_OR_RETURN(const OriginTag::Match match,
                        origin_tag_.Compare(header_->salt));
  // The mark vouches for the context, which an earlier run may have changed.
  if (match != OriginTag::Match::kForeign) context_ = job_.NewContextOf(entry_);
  needs_work_ = match != OriginTag::Match::kCurrent || !has_new_key;
  return absl::OkStatus();
}

absl::Status JobItem::ExamineDestination() {
  const JobSpec& spec = job_.spec;
  if (spec.kind != JobKind::kDecrypt && spec.kind != JobKind::kRewrap) {
    origin_tag_ = TagOfCopy(spec.delete_source);
  }
  const auto copy =
      control_thread_.copies.Open(destination_, "", Intent::kPeek);
  if (absl::IsNotFound(copy.status())) return absl::OkStatus();
  SM4D_RETURN_IF_ERROR(AboutCopy(copy.status()));
  SM4D_ASSIGN_OR_RETURN(const Copy verdict, spec.kind == JobKind::kDecrypt
                                                ? JudgePlaintext(**copy)
                                                : Judge(**copy));
  needs_work_ = verdict != Copy::kCurrent;
  if (!needs_work_) return absl::OkStatus();
  if (!spec.overwrite && verdict == Copy::kForeign) {
    return Error(Code::kAlreadyExists,
                 "its destination already exists and differs; move that away, "
                 "or give --overwrite");
  }
  if (spec.dry_run) return absl::OkStatus();
  auto locked = control_thread_.copies.Open(destination_, "", Intent::kReplace);
  SM4D_RETURN_IF_ERROR(AboutCopy(locked.status()));
  replaced_ = *std::move(locked);
  if (replaced_->fingerprint == (*copy)->fingerprint) return absl::OkStatus();
  return Error(Code::kAborted, "its destination keeps changing");
}

absl::StatusOr<JobItem::Copy> JobItem::Judge(StoredObject& copy) {
  const absl::StatusOr<ObjectHeader> header = ReadObjectHeader(copy);
  if (IsWrongContent(header.status())) return Copy::kForeign;
  SM4D_RETURN_IF_ERROR(AboutCopy(header.status()));
  const JobKind kind = job_.spec.kind;
  const bool has_new_key = header->key_id() == new_key_->id;

  // A plain copy of the source, but for its wrapped data key.
  if (header_ && header->commitment == header_->commitment) {
    return kind == JobKind::kRewrap && has_new_key && copy.size == source_->size
               ? Copy::kCurrent
               : Copy::kOutdated;
  }
  if (kind == JobKind::kRewrap) return Copy::kForeign;

  SM4D_ASSIGN_OR_RETURN(const Kinship kinship, KinshipOf(*header));
  const bool is_own = kinship.match != OriginTag::Match::kForeign;
  const auto key = control_thread_.keys.LeaseToDecrypt(
      header->key_id(), 0, is_own ? Operation::kEncrypt : Operation::kDecrypt);
  const absl::StatusOr<uint64_t> plaintext_bytes =
      PlaintextBytesOfObject(copy.size);
  if (kinship.match == OriginTag::Match::kCurrent && key.ok() &&
      plaintext_bytes.ok() && MayHoldSource(*plaintext_bytes)) {
    return Copy::kCurrent;
  }
  // Where sources get deleted, an outdated copy may be all there is of one.
  if (is_own && !kinship.was_moved && !job_.spec.delete_source) {
    return Copy::kOutdated;
  }

  // It may be an earlier copy that has been re-encrypted since.
  if (!key.ok() || !plaintext_bytes.ok()) return Copy::kForeign;
  SM4D_ASSIGN_OR_RETURN(const bool is_same,
                        HoldsSamePlaintext(copy, *header, *key));
  if (!is_same) return Copy::kForeign;
  const auto named =
      control_thread_.keys.Identify(header->key_id(), Operation::kEncrypt);
  const bool suits = kind == JobKind::kReencrypt
                         ? has_new_key && !job_.spec.again
                         : named && named->first == job_.spec.key_name;
  return suits ? Copy::kCurrent : Copy::kOutdated;
}

bool JobItem::MayHoldSource(uint64_t plaintext_bytes) const {
  if (job_.spec.kind == JobKind::kMigrate) {
    return MayBeLegacyOf(job_.spec.legacy, source_->size, plaintext_bytes);
  }
  return plaintext_bytes ==
         (header_ ? *PlaintextBytesOfObject(source_->size) : source_->size);
}

// Plaintext can bear no mark.
absl::StatusOr<JobItem::Copy> JobItem::JudgePlaintext(StoredObject& copy) {
  if (copy.size != *PlaintextBytesOfObject(source_->size)) {
    return Copy::kForeign;
  }
  SM4D_RETURN_IF_ERROR(LearnSourceDigest());
  std::string sha256;
  ObjectTransform transform(PlaintextAsStored(copy));
  SM4D_RETURN_IF_ERROR(transform.digests().KeepSha256(sha256));
  SM4D_RETURN_IF_ERROR(AboutCopy(RunAlone(transform)));
  return sha256 == source_sha256_ ? Copy::kCurrent : Copy::kForeign;
}

absl::StatusOr<bool> JobItem::HoldsSamePlaintext(StoredObject& copy,
                                                 const ObjectHeader& header,
                                                 KeyLease key) {
  SM4D_RETURN_IF_ERROR(LearnSourceDigest());
  std::string sha256;
  ObjectTransform transform(PlaintextOfObject(copy, header, std::move(key),
                                              job_.NewContextOf(entry_)));
  SM4D_RETURN_IF_ERROR(transform.digests().KeepSha256(sha256));
  const absl::Status read = RunAlone(transform);
  if (IsWrongContent(read)) return false;
  SM4D_RETURN_IF_ERROR(AboutCopy(read));
  return sha256 == source_sha256_;
}

absl::StatusOr<std::unique_ptr<PlaintextReader>> JobItem::ReadSource() {
  if (job_.spec.kind == JobKind::kMigrate) {
    return PlaintextOfLegacy(*source_, job_.spec, entry_, control_thread_.keys);
  }
  if (!header_) return PlaintextAsStored(*source_);
  if (old_key_ == nullptr) {
    SM4D_ASSIGN_OR_RETURN(
        old_key_, control_thread_.keys.LeaseToDecrypt(header_->key_id()));
  }
  return PlaintextOfObject(*source_, *header_, old_key_, context_);
}

absl::Status JobItem::LearnSourceDigest() {
  if (!source_sha256_.empty()) return absl::OkStatus();
  SM4D_ASSIGN_OR_RETURN(auto plaintext, ReadSource());
  ObjectTransform transform(std::move(plaintext));
  SM4D_RETURN_IF_ERROR(transform.digests().Expect(entry_));
  SM4D_RETURN_IF_ERROR(transform.digests().KeepSha256(source_sha256_));
  return RunAlone(transform);
}

absl::Status JobItem::RunAlone(ObjectTransform& transform) {
  ObjectTransform* const only = &transform;
  SM4D_RETURN_IF_ERROR(ObjectTransform::RunAll(
      {&only, 1}, control_thread_.queue, control_thread_.pace));
  return transform.result();
}

DraftPlan JobItem::Plan(uint64_t most_bytes) {
  return {.name = destination_,
          .source = source_.get(),
          .replaces = job_.is_in_place() ? source_.get() : replaced_.get(),
          .most_bytes = most_bytes};
}

absl::StatusOr<std::unique_ptr<ObjectTransform>> JobItem::StartTransform() {
  SM4D_ASSIGN_OR_RETURN(auto plaintext, ReadSource());
  uint64_t most_bytes = plaintext->most_bytes();
  std::optional<Sealing> sealing;
  if (new_key_ != nullptr) {
    SM4D_ASSIGN_OR_RETURN(const ObjectSalt salt, origin_tag_.NewSalt());
    sealing = {new_key_, job_.NewContextOf(entry_), salt};
    most_bytes +=
        kObjectHeaderBytes + (most_bytes / kChunkBytes + 1) * sm4::kTagBytes;
  }
  if (job_.writes()) {
    SM4D_ASSIGN_OR_RETURN(draft_,
                          control_thread_.copies.Create(Plan(most_bytes)));
  }
  auto transform = std::make_unique<ObjectTransform>(
      std::move(plaintext), draft_.get(), std::move(sealing));
  SM4D_RETURN_IF_ERROR(transform->digests().Expect(entry_));
  if (job_.spec.delete_source) {
    SM4D_RETURN_IF_ERROR(transform->digests().KeepSha256(source_sha256_));
  }
  return transform;
}

absl::Status JobItem::DraftWithHeader(const ObjectHeader& header) {
  const DraftPlan plan = Plan(source_->size);
  // The kernel moves the body, where S3 would do so by itself.
  if (!job_.is_in_place() && !job_.is_remote()) {
    SM4D_RETURN_IF_ERROR(control_thread_.pace(source_->size));
  }
  auto copied = control_thread_.copies.CreateWithHeader(plan, header);
  if (!absl::IsUnimplemented(copied.status())) {
    SM4D_ASSIGN_OR_RETURN(draft_, std::move(copied));
    return absl::OkStatus();
  }
  SM4D_ASSIGN_OR_RETURN(draft_, control_thread_.copies.Create(plan));
  SM4D_RETURN_IF_ERROR(draft_->Append(header.bytes()));
  for (uint64_t at = sizeof(header); at < source_->size;) {
    control_thread_.queue.StartRound();
    const MutableBytes piece =
        control_thread_.queue.Allocate(std::min<uint64_t>(
            control_thread_.queue.round_bytes(), source_->size - at));
    SM4D_RETURN_IF_ERROR(control_thread_.pace(piece.size()));
    SM4D_RETURN_IF_ERROR(source_->ReadAt(at, piece));
    SM4D_RETURN_IF_ERROR(draft_->Append(piece));
    at += piece.size();
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> JobItem::ReadBackAndDelete() {
  if (source_ == nullptr) return false;
  draft_.reset();
  const auto copy =
      control_thread_.copies.Open(destination_, "", Intent::kReadBack);
  SM4D_RETURN_IF_ERROR(AboutCopy(copy.status()));
  const absl::StatusOr<ObjectHeader> header = ReadObjectHeader(**copy);
  SM4D_RETURN_IF_ERROR(AboutCopy(header.status()));
  SM4D_RETURN_IF_ERROR(
      AboutCopy(PlaintextBytesOfObject((*copy)->size).status()));
  // Examine has found the copy to be this job's, or the caller's to decrypt.
  SM4D_ASSIGN_OR_RETURN(
      KeyLease key, control_thread_.keys.LeaseToDecrypt(header->key_id(), 0,
                                                        Operation::kEncrypt));
  // An earlier run's copy may be under another version than new copies are.
  SM4D_RETURN_IF_ERROR(
      job_.CheckBackedUp(control_thread_.keys, std::nullopt, header->key_id()));
  SM4D_ASSIGN_OR_RETURN(const bool is_same,
                        HoldsSamePlaintext(**copy, *header, std::move(key)));
  if (!is_same) {
    return Error(Code::kDataLoss,
                 "its copy did not read back as it, so it was not deleted; "
                 "remove the copy and run the job again");
  }
  SM4D_RETURN_IF_ERROR(control_thread_.sources.Remove(*source_));
  return true;
}

}  // namespace sm4d
