#include "common/format/raw_cipher.h"

#include <limits>

namespace sm4d {
namespace {

absl::Status Unused(Purpose purpose, std::string_view what,
                    std::string_view users) {
  return Error(Code::kInvalidArgument,
               "the key has purpose {}, which takes no {}; leave it out, or "
               "use a key for {}",
               NameOf(purpose), what, users);
}

absl::Status CheckIv(Purpose purpose, Bytes iv) {
  const PurposeTraits& mode = TraitsOf(purpose);
  if (mode.iv_bytes == 0) {
    return iv.empty() ? absl::OkStatus() : Unused(purpose, "IV", "cbc");
  }
  if (mode.tag_bytes > 0) {
    if (!iv.empty()) return absl::OkStatus();
    return Error(Code::kInvalidArgument,
                 "the IV is missing; gcm needs one, usually of 12 bytes (24 "
                 "hex digits)");
  }
  if (iv.size() == mode.iv_bytes) return absl::OkStatus();
  return Error(
      Code::kInvalidArgument,
      "the IV {}; {} needs one of 16 bytes (32 hex digits)",
      iv.empty() ? "is missing" : fmt::format("has {} bytes", iv.size()),
      NameOf(purpose));
}

// Its time does not tell which byte was wrong.
absl::StatusOr<Bytes> WithoutPadding(Bytes padded) {
  const Bytes block = padded.last(sm4::kBlockBytes);
  const uint32_t count = block.back();
  uint32_t wrong = (count - 1) / sm4::kBlockBytes;
  for (uint32_t i = 0; i < sm4::kBlockBytes; ++i) {
    const uint32_t is_padding = (i - count) >> 8;
    wrong |= is_padding & (block[sm4::kBlockBytes - 1 - i] ^ count);
  }
  if (wrong == 0) return padded.first(padded.size() - count);
  return Error(Code::kInvalidArgument,
               "the PKCS#7 padding is bad: the key or the IV is wrong, or the "
               "input was cut or changed; if it was not padded that way, give "
               "the padding as none");
}

}  // namespace

absl::Status RawCipher::CheckParameters() const {
  SM4D_RETURN_IF_ERROR(CheckIv(key.purpose, iv));
  if (!aad.empty() && mode().tag_bytes == 0) {
    return Unused(key.purpose, "associated data", "gcm");
  }
  if (offset != 0 && !mode().can_seek) {
    return Unused(key.purpose, "offset", "ctr");
  }
  if (padding == Padding::kPkcs7 && !mode().takes_whole_blocks) {
    return Unused(key.purpose, "padding", "cbc or ecb");
  }
  return absl::OkStatus();
}

absl::Status RawCipher::CheckSize(uint64_t input_bytes) const {
  const auto refuse = [&](std::string_view rule) {
    return Error(Code::kInvalidArgument, "the input has {} bytes, but {}",
                 input_bytes, rule);
  };
  if (input_bytes > std::numeric_limits<uint64_t>::max() - offset) {
    return refuse("with the offset it must stay below 2^64; lower the offset");
  }
  if (mode().is_for_sectors && input_bytes < sm4::kBlockBytes) {
    return refuse("an XTS data unit has at least 16; give a whole sector");
  }
  if (direction == Direction::kDecrypt && input_bytes < mode().tag_bytes) {
    return refuse("GCM's tag alone has 16; give the ciphertext, then the tag");
  }
  if (mode().takes_whole_blocks && input_bytes % sm4::kBlockBytes != 0) {
    return refuse(
        "this mode has whole blocks of 16; see that it is complete, and binary "
        "rather than hex or Base64");
  }
  if (is_padded() && input_bytes == 0) {
    return refuse(
        "PKCS#7 padding alone has 16; if it was not padded, give the padding "
        "as none");
  }
  return absl::OkStatus();
}

size_t RawCipher::OutputBytes(size_t input_bytes) const {
  return direction == Direction::kEncrypt ? input_bytes + mode().tag_bytes
                                          : input_bytes - mode().tag_bytes;
}

sm4::Job RawCipher::MakeJob(Bytes input, MutableBytes& room) const {
  const MutableBytes output = room.first(OutputBytes(input.size()));
  room = room.subspan(output.size());
  const KeyMaterial& material = *key.material;
  return {.op = *(direction == Direction::kEncrypt ? mode().encrypt
                                                   : mode().decrypt),
          .key = &material.key,
          .iv = iv,
          .aad = aad,
          .input = input,
          .output = output,
          .tweak_key = material.tweak_key ? &*material.tweak_key : nullptr,
          .offset = offset};
}

absl::StatusOr<Bytes> RawCipher::ResultOf(const sm4::Job& job) const {
  if (job.result == sm4::Result::kAuthenticationFailed) {
    return Error(Code::kInvalidArgument,
                 "the tag does not match; check the key, its version, the IV "
                 "and the associated data, and that the input is the whole "
                 "ciphertext, then a 16-byte tag");
  }
  if (job.result != sm4::Result::kOk) {
    return Error(Code::kInternal, "{}", sm4::Describe(job.result));
  }
  if (is_padded()) return WithoutPadding(job.output);
  return Bytes(job.output);
}

}  // namespace sm4d
