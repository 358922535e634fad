#include "server/jobs/transform/legacy.h"

#include <algorithm>

#include "common/format/object.h"
#include "server/jobs/transform/decoding.h"

namespace sm4d {
namespace {

constexpr uint32_t kUsualIvLength = UINT32_MAX;
constexpr size_t kMaxIvPrefixBytes = 1024;

size_t IvPrefixBytes(const LegacySource& legacy, Purpose purpose) {
  if (legacy.iv_prefix_length != kUsualIvLength) return legacy.iv_prefix_length;
  return purpose == Purpose::kGcm ? sm4::kGcmNonceBytes : sm4::kBlockBytes;
}

absl::StatusOr<RawCipher> CipherOf(const LegacySource& legacy,
                                   const KeyAccess& keys, size_t uses) {
  SM4D_ASSIGN_OR_RETURN(RawKey key,
                        keys.LeaseForRaw({legacy.key_name, legacy.version},
                                         Direction::kDecrypt, uses));
  if (IsXts(key.purpose)) {
    return Error(
        Code::kFailedPrecondition,
        "key {} is for disks; migrate reads data under a ctr, gcm, cbc "
        "or ecb key",
        Quoted(legacy.key_name));
  }
  return RawCipher{
      .direction = Direction::kDecrypt,
      .key = std::move(key),
      .iv = AsBytes(legacy.iv),
      .aad = AsBytes(legacy.aad),
      .padding = legacy.unpadded ? Padding::kNone : Padding::kDefault};
}

absl::Status CheckGuard(const JobSpec& spec, Purpose purpose, bool has_digest) {
  if (purpose == Purpose::kGcm || has_digest) return absl::OkStatus();
  if (spec.delete_source) {
    return Error(Code::kFailedPrecondition,
                 "{} has no tag, so --delete-source needs the digest of each "
                 "plaintext, in a sha256, sm3 or md5 column of the manifest",
                 NameOf(purpose));
  }
  if (spec.legacy.unchecked || !spec.legacy.sample_name.empty()) {
    return absl::OkStatus();
  }
  return Error(Code::kFailedPrecondition,
               "{} has no tag, so a wrong key or IV would give noise with no "
               "error; give digests of the plaintexts in a --manifest, a "
               "--sample with its known plaintext, or --unchecked",
               NameOf(purpose));
}

class LegacyReader : public PlaintextReader {
 public:
  LegacyReader(StoredObject& stored, SourceEncoding encoding, RawCipher cipher,
               size_t iv_prefix_bytes)
      : reader_(stored, encoding),
        cipher_(std::move(cipher)),
        iv_(AsText(cipher_.iv)),
        iv_prefix_bytes_(iv_prefix_bytes) {}

  size_t whole_bytes() const override {
    constexpr size_t kMost = kMaxRawGcmBytes + sm4::kTagBytes;
    return is_whole() ? std::min<uint64_t>(reader_.most_bytes(), kMost) : 0;
  }

  absl::Status Prepare(CipherQueue& queue, MutableBytes whole) override {
    if (iv_prefix_bytes_ > 0) {
      iv_.resize(iv_prefix_bytes_);
      SM4D_ASSIGN_OR_RETURN(const size_t size,
                            reader_.Read(AsMutableBytes(iv_)));
      if (size < iv_.size()) {
        return Error(Code::kInvalidArgument,
                     "it is shorter than the IV that it should start with");
      }
    }
    cipher_.iv = AsBytes(iv_);
    SM4D_RETURN_IF_ERROR(cipher_.CheckParameters());
    return is_whole() ? QueueWhole(queue, whole) : absl::OkStatus();
  }

  absl::Status Begin() override {
    if (!is_whole()) return absl::OkStatus();
    SM4D_ASSIGN_OR_RETURN(opened_, cipher_.ResultOf(op_));
    return absl::OkStatus();
  }

  uint64_t most_bytes() const override {
    return opened_.size() + reader_.most_bytes();
  }

  absl::Status Queue(CipherQueue& queue, size_t bytes) override {
    if (is_whole()) {
      piece_ = opened_.first(std::min(bytes, opened_.size()));
      opened_ = opened_.subspan(piece_.size());
      return absl::OkStatus();
    }
    MutableBytes input =
        queue.Allocate(std::min<uint64_t>(bytes, most_bytes()));
    SM4D_ASSIGN_OR_RETURN(const size_t size, reader_.Read(input));
    input = input.first(size);
    if (reader_.is_at_end()) {
      SM4D_RETURN_IF_ERROR(cipher_.CheckSize(read_ + size));
    }
    piece_cipher_ = cipher_;
    if (!reader_.is_at_end()) piece_cipher_.padding = Padding::kNone;
    if (cipher_.key.purpose == Purpose::kCtr) piece_cipher_.offset = read_;
    read_ += size;
    MutableBytes room = queue.Allocate(size);
    op_ = piece_cipher_.MakeJob(input, room);
    queue.Add({&op_, 1});
    return absl::OkStatus();
  }

  absl::StatusOr<PlainPiece> Take() override {
    if (is_whole()) return PlainPiece{piece_, opened_.empty()};
    SM4D_ASSIGN_OR_RETURN(const Bytes bytes, piece_cipher_.ResultOf(op_));
    if (cipher_.key.purpose == Purpose::kCbc && !reader_.is_at_end()) {
      std::ranges::copy(op_.input.last(sm4::kBlockBytes), iv_.begin());
    }
    return PlainPiece{bytes, reader_.is_at_end()};
  }

 private:
  // No byte may be released before GCM's one tag has been checked.
  bool is_whole() const { return cipher_.key.purpose == Purpose::kGcm; }

  absl::Status QueueWhole(CipherQueue& queue, MutableBytes whole) {
    SM4D_ASSIGN_OR_RETURN(const size_t size, reader_.Read(whole));
    if (!reader_.is_at_end()) {
      return Error(Code::kResourceExhausted,
                   "the limit for a GCM source is {} MiB, since it is held "
                   "whole; decrypt this one with the program that made it",
                   kMaxRawGcmBytes / kMebibyte);
    }
    SM4D_RETURN_IF_ERROR(cipher_.CheckSize(size));
    const Bytes input = whole.first(size);
    op_ = cipher_.MakeJob(input, whole);
    queue.Add({&op_, 1});
    return absl::OkStatus();
  }

  DecodingReader reader_;
  RawCipher cipher_;
  std::string iv_;
  const size_t iv_prefix_bytes_;
  sm4::Job op_;

  RawCipher piece_cipher_;
  uint64_t read_ = 0;

  Bytes opened_;
  Bytes piece_;
};

}  // namespace

absl::Status CheckMigration(const JobSpec& spec, const KeyAccess& keys) {
  const LegacySource& legacy = spec.legacy;
  SM4D_ASSIGN_OR_RETURN(RawCipher cipher, CipherOf(legacy, keys, 0));
  const Purpose purpose = cipher.key.purpose;
  const size_t prefix_bytes = IvPrefixBytes(legacy, purpose);
  if (prefix_bytes > kMaxIvPrefixBytes ||
      (prefix_bytes > 0 && !legacy.iv.empty())) {
    return Error(Code::kInvalidArgument,
                 "give either --iv, or --iv-prefix with a length of at most {}",
                 kMaxIvPrefixBytes);
  }
  if (legacy.sample_sha256.size() != (legacy.sample_name.empty() ? 0 : 32)) {
    return Error(Code::kInvalidArgument,
                 "a sample needs its name, and the SHA-256 of its plaintext");
  }
  const bool has_manifest = !spec.manifest_id.empty();
  const bool manifest_may_have_ivs =
      has_manifest && legacy.iv.empty() && purpose != Purpose::kEcb;
  const std::string any_iv(prefix_bytes > 0 ? prefix_bytes : sm4::kBlockBytes,
                           0);
  if (prefix_bytes > 0 || manifest_may_have_ivs) cipher.iv = AsBytes(any_iv);
  if (cipher.iv.empty() && purpose != Purpose::kEcb) {
    return Error(
        Code::kInvalidArgument,
        "{} needs IVs; give --iv, --iv-prefix, or a --manifest with an "
        "iv column",
        NameOf(purpose));
  }
  SM4D_RETURN_IF_ERROR(cipher.CheckParameters());
  return CheckGuard(spec, purpose, has_manifest);
}

bool MayBeLegacyOf(const LegacySource& legacy, uint64_t stored_bytes,
                   uint64_t plaintext_bytes) {
  // An IV, and a tag or padding.
  const uint64_t most_added =
      IvPrefixBytes(legacy, Purpose::kCbc) + sm4::kBlockBytes;
  return legacy.encoding != SourceEncoding::kBinary ||
         stored_bytes - plaintext_bytes <= most_added;
}

absl::StatusOr<std::unique_ptr<PlaintextReader>> PlaintextOfLegacy(
    StoredObject& stored, const JobSpec& spec, const JobEntry& entry,
    const KeyAccess& keys) {
  SM4D_ASSIGN_OR_RETURN(RawCipher cipher, CipherOf(spec.legacy, keys, 1));
  const Purpose purpose = cipher.key.purpose;
  SM4D_RETURN_IF_ERROR(
      CheckGuard(spec, purpose, entry.sha256 || entry.sm3 || entry.md5));
  const size_t prefix_bytes = IvPrefixBytes(spec.legacy, purpose);
  if (entry.iv && prefix_bytes > 0) {
    return Error(
        Code::kInvalidArgument,
        "the manifest gives it an IV, and so does --iv-prefix; use one");
  }
  if (entry.iv) cipher.iv = AsBytes(*entry.iv);
  if (entry.aad) cipher.aad = AsBytes(*entry.aad);
  return std::make_unique<LegacyReader>(stored, spec.legacy.encoding,
                                        std::move(cipher), prefix_bytes);
}

}  // namespace sm4d
