#include "server/jobs/plan/migration.h"

namespace sm4d {
namespace {

constexpr uint32_t kUsualIvLength = UINT32_MAX;

absl::StatusOr<RawCipher> CipherOf(const LegacySource& legacy,
                                   const KeyAccess& keys, size_t uses) {
  SM4D_ASSIGN_OR_RETURN(RawKey key,
                        keys.LeaseForRaw({legacy.key_name, legacy.version},
                                         Direction::kDecrypt, uses));
  if (TraitsOf(key.purpose).is_for_sectors) {
    return Error(
        Code::kFailedPrecondition,
        "key {} is for disks; migrate reads data in the other standard modes",
        Quoted(legacy.key_name));
  }
  return RawCipher{
      .direction = Direction::kDecrypt,
      .key = std::move(key),
      .iv = AsBytes(legacy.iv),
      .aad = AsBytes(legacy.aad),
      .format = {.padding = legacy.unpadded ? Padding::kNone : legacy.padding,
                 .encoding = legacy.encoding,
                 .tag_length = legacy.tag_length,
                 .iv_prefix = legacy.iv_prefix_length != 0,
                 .iv_length = legacy.iv_prefix_length == kUsualIvLength
                                  ? 0
                                  : legacy.iv_prefix_length}};
}

absl::Status CheckGuard(const JobSpec& spec, Purpose purpose, bool has_digest) {
  if (TraitsOf(purpose).tag_bytes > 0 || has_digest) return absl::OkStatus();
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

}  // namespace

absl::Status CheckMigration(const JobSpec& spec, const KeyAccess& keys) {
  const LegacySource& legacy = spec.legacy;
  SM4D_ASSIGN_OR_RETURN(RawCipher cipher, CipherOf(legacy, keys, 0));
  const Purpose purpose = cipher.key.purpose;
  if (legacy.sample_sha256.size() != (legacy.sample_name.empty() ? 0 : 32)) {
    return Error(Code::kInvalidArgument,
                 "a sample needs its name, and the SHA-256 of its plaintext");
  }
  const bool has_manifest = !spec.manifest_id.empty();
  const bool lacks_iv = cipher.iv.empty() && !cipher.format.iv_prefix &&
                        cipher.mode().iv_bytes > 0;
  const std::string any_iv(cipher.mode().iv_bytes, 0);
  if (lacks_iv) cipher.iv = AsBytes(any_iv);
  if (lacks_iv && !has_manifest) {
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
      sm4::kBlockBytes + (legacy.iv_prefix_length == kUsualIvLength
                              ? sm4::kBlockBytes
                              : legacy.iv_prefix_length);
  return IsText(legacy.encoding) ||
         stored_bytes - plaintext_bytes <= most_added;
}

absl::StatusOr<RawCipher> LegacyCipherOf(const JobSpec& spec,
                                         const JobEntry& entry,
                                         const KeyAccess& keys) {
  SM4D_ASSIGN_OR_RETURN(RawCipher cipher, CipherOf(spec.legacy, keys, 1));
  const Purpose purpose = cipher.key.purpose;
  SM4D_RETURN_IF_ERROR(
      CheckGuard(spec, purpose, entry.sha256 || entry.sm3 || entry.md5));
  if (entry.iv && cipher.format.iv_prefix) {
    return Error(
        Code::kInvalidArgument,
        "the manifest gives it an IV, and so does --iv-prefix; use one");
  }
  if (entry.iv) cipher.iv = AsBytes(*entry.iv);
  if (entry.aad) cipher.aad = AsBytes(*entry.aad);
  SM4D_RETURN_IF_ERROR(cipher.CheckParameters());
  return cipher;
}

}  // namespace sm4d
