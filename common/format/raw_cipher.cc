#include "common/format/raw_cipher.h"

#include <algorithm>
#include <limits>

#include "common/base/constant_time.h"

namespace sm4d {
namespace {

using sm4::kBlockBytes;

constexpr size_t kMaxIvPrefixBytes = 1024;
// Shorter random IVs would soon repeat.
constexpr size_t kLeastRandomIvBytes = 12;
constexpr size_t kLinesChecked = 4;

absl::Status Unused(Purpose purpose, std::string_view what,
                    std::string_view users) {
  return Error(Code::kInvalidArgument,
               "the key has purpose {}, which takes no {}; leave it out, or "
               "use a key for {}",
               NameOf(purpose), what, users);
}

absl::Status CheckIv(Purpose purpose, size_t size) {
  const size_t usual = TraitsOf(purpose).iv_bytes;
  if (usual == 0) {
    return size == 0 ? absl::OkStatus() : Unused(purpose, "IV", "cbc");
  }
  std::string_view rule = "of 16 bytes (32 hex digits)";
  bool fits = size == usual;
  if (purpose == Purpose::kGcm) {
    rule = "usually of 12 bytes (24 hex digits)";
    fits = size > 0;
  } else if (purpose == Purpose::kCcm) {
    rule = "of 7 to 13 bytes, usually 12 (24 hex digits)";
    fits = size >= 7 && size <= 13;
  }
  if (fits) return absl::OkStatus();
  return Error(
      Code::kInvalidArgument, "the IV {}; {} needs one{} {}{}",
      size == 0 ? "is missing" : fmt::format("has {} bytes", size),
      NameOf(purpose), purpose == Purpose::kGcm ? "," : "", rule,
      size == 0 ? "; or use --iv-prefix, to have it in front of the ciphertext"
                : "");
}

absl::Status CheckPrefix(const RawCipher& cipher) {
  const auto refuse = [](std::string_view why) {
    return Error(Code::kInvalidArgument, "{}", why);
  };
  const RawFormat& format = cipher.format;
  if (!format.iv_prefix) {
    return format.iv_length == 0
               ? absl::OkStatus()
               : refuse("the IV's length goes only with --iv-prefix");
  }
  if (cipher.mode().iv_bytes == 0) {
    return Unused(cipher.key.purpose, "IV", "cbc");
  }
  if (cipher.offset != 0) {
    return refuse("a part at an offset has no IV in front; give the IV itself");
  }
  if (cipher.prefix_bytes() > kMaxIvPrefixBytes) {
    return refuse("an IV in front has at most 1024 bytes");
  }
  if (!cipher.iv.empty() && !cipher.encrypts()) {
    return refuse("give either --iv or --iv-prefix");
  }
  if (!cipher.iv.empty() && format.iv_length != 0 &&
      format.iv_length != cipher.iv.size()) {
    return refuse("the IV does not have the length that is stated for it");
  }
  if (cipher.iv.empty() && cipher.encrypts() &&
      cipher.prefix_bytes() < kLeastRandomIvBytes) {
    return refuse(
        "a random IV of under 12 bytes would soon repeat; give the IV, or a "
        "greater length");
  }
  return absl::OkStatus();
}

absl::Status CheckTagLength(Purpose purpose, size_t size) {
  if (TraitsOf(purpose).tag_bytes == 0) {
    return Unused(purpose, "tag", "gcm or ccm");
  }
  const bool is_gcm = purpose == Purpose::kGcm;
  if (size <= sm4::kTagBytes &&
      (is_gcm ? size >= 12 : size >= 4 && size % 2 == 0)) {
    return absl::OkStatus();
  }
  return Error(
      Code::kInvalidArgument, "a tag of {} has {} bytes, not {}{}",
      NameOf(purpose), is_gcm ? "12 to 16" : "4, 6, 8, 10, 12, 14 or 16", size,
      size >= 32 && size % 8 == 0 ? "; give its length in bytes, not in bits"
                                  : "");
}

// Only within the last block. Its time does not tell how many there were.
size_t ZerosAtEnd(Bytes padded) {
  uint64_t all_zero = ~uint64_t{0};
  size_t count = 0;
  for (size_t i = 1; i <= std::min(padded.size(), kBlockBytes); ++i) {
    all_zero &= MaskIfZero(padded[padded.size() - i]);
    count += all_zero & 1;
  }
  return count;
}

}  // namespace

absl::Status RawCipher::CheckParameters() const {
  SM4D_RETURN_IF_ERROR(CheckPrefix(*this));
  SM4D_RETURN_IF_ERROR(
      CheckIv(key.purpose, iv.empty() ? prefix_bytes() : iv.size()));
  if (!aad.empty() && mode().tag_bytes == 0) {
    return Unused(key.purpose, "associated data", "gcm");
  }
  if (format.tag_length != 0) {
    SM4D_RETURN_IF_ERROR(CheckTagLength(key.purpose, format.tag_length));
  }
  if (offset != 0 && !mode().can_seek) {
    return Unused(key.purpose, "offset", "ctr");
  }
  if (is_padded() && mode().is_one_job()) {
    return Unused(key.purpose, "padding", "cbc or ecb");
  }
  if (is_padded() && offset != 0) {
    return Error(Code::kInvalidArgument,
                 "a part at an offset takes no padding; leave one of them out");
  }
  return absl::OkStatus();
}

absl::Status RawCipher::CheckSize(uint64_t input_bytes) const {
  const auto refuse = [&](std::string_view rule) {
    return Error(Code::kInvalidArgument, "the input has {} bytes{}, but {}",
                 input_bytes,
                 format.iv_prefix && !encrypts() ? " after its IV" : "", rule);
  };
  if (input_bytes > std::numeric_limits<uint64_t>::max() - offset) {
    return refuse("with the offset it must stay below 2^64; lower the offset");
  }
  if (mode().is_for_sectors && input_bytes < kBlockBytes) {
    return refuse("an XTS data unit has at least 16; give a whole sector");
  }
  if (!encrypts() && input_bytes < tag_bytes()) {
    return refuse(
        fmt::format("{}'s tag alone has {}; give the ciphertext, then the tag",
                    key.purpose == Purpose::kGcm ? "GCM" : "CCM", tag_bytes()));
  }
  if (const size_t bits = 8 * (15 - iv.size());
      key.purpose == Purpose::kCcm && bits < 64 &&
      (input_bytes - (encrypts() ? 0 : tag_bytes())) >> bits != 0) {
    return refuse(
        fmt::format("with an IV of {} bytes CCM takes fewer than {}; use a "
                    "shorter IV, or gcm",
                    iv.size(), uint64_t{1} << bits));
  }
  if (input_bytes % kBlockBytes != 0 && encrypts() &&
      mode().takes_whole_blocks && !is_padded()) {
    return refuse(
        "with no padding this mode takes whole blocks of 16; give the padding "
        "as pkcs7");
  }
  if (input_bytes % kBlockBytes != 0 && !encrypts() &&
      (mode().takes_whole_blocks || is_padded())) {
    return refuse(
        fmt::format("{} has whole blocks of 16; see that it is complete, and "
                    "binary rather than hex or Base64",
                    mode().takes_whole_blocks ? "this mode" : "padded data"));
  }
  if (!encrypts() && padding() == Padding::kPkcs7 && input_bytes == 0) {
    return refuse(
        "PKCS#7 padding alone has 16; if it was not padded, give the padding "
        "as none");
  }
  return absl::OkStatus();
}

absl::Status RawCipher::CheckLastByte(uint8_t last) const {
  if (!encrypts() || padding() != Padding::kZero || last != 0) {
    return absl::OkStatus();
  }
  return Error(Code::kInvalidArgument,
               "the plaintext ends in a zero byte, which zero padding would "
               "lose; give the padding as pkcs7");
}

size_t RawCipher::prefix_bytes() const {
  if (!format.iv_prefix) return 0;
  if (!iv.empty()) return iv.size();
  return format.iv_length != 0 ? format.iv_length : mode().iv_bytes;
}

absl::Status RawCipher::TooShortForPrefix() const {
  return Error(
      Code::kInvalidArgument,
      "it is shorter than the IV that it should start with, of {} bytes",
      prefix_bytes());
}

CiphertextDecoder RawCipher::MakeDecoder() const {
  if (mode().tag_bytes > 0) return {format.encoding, 0, false};
  return {format.encoding,
          mode().takes_whole_blocks || is_padded() ? kBlockBytes : 1,
          padding() == Padding::kPkcs7};
}

size_t RawCipher::OutputBytes(size_t input_bytes) const {
  if (!encrypts()) return input_bytes - tag_bytes();
  if (!is_padded()) return input_bytes + tag_bytes();
  const size_t least = padding() == Padding::kPkcs7 ? 1 : 0;
  return (input_bytes + least + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
}

sm4::Job RawCipher::MakeJob(Bytes input, MutableBytes& room) const {
  const MutableBytes output = room.first(OutputBytes(input.size()));
  room = room.subspan(output.size());
  if (encrypts() && is_padded()) {
    const size_t filler =
        padding() == Padding::kPkcs7 ? output.size() - input.size() : 0;
    std::fill(std::ranges::copy(input, output.begin()).out, output.end(),
              filler);
    input = output;
  }
  const KeyMaterial& material = *key.material;
  return {.op = *(encrypts() ? mode().encrypt : mode().decrypt),
          .key = &material.key,
          .iv = iv,
          .aad = aad,
          .input = input,
          .output = output,
          .tweak_key = material.tweak_key ? &*material.tweak_key : nullptr,
          .offset = offset,
          .tag_size = static_cast<uint8_t>(
              mode().tag_bytes > 0 ? tag_bytes() : sm4::kTagBytes)};
}

absl::StatusOr<Bytes> RawCipher::ResultOf(const sm4::Job& job) const {
  if (job.result == sm4::Result::kAuthenticationFailed) {
    return Error(Code::kInvalidArgument,
                 "the tag does not match; check the key, its version, the IV "
                 "and the associated data, and that the input is one whole "
                 "ciphertext and not several, then a {}-byte tag",
                 tag_bytes());
  }
  if (job.result != sm4::Result::kOk) {
    return Error(Code::kInternal, "{}", sm4::Describe(job.result));
  }
  const Bytes output = job.output;
  if (encrypts() || !is_padded()) return output;
  if (padding() == Padding::kZero) {
    return output.first(output.size() - ZerosAtEnd(output));
  }
  const size_t count = Pkcs7Bytes(output.last<kBlockBytes>());
  if (count != 0) return output.first(output.size() - count);
  return Error(Code::kInvalidArgument,
               "the PKCS#7 padding is bad: the key or the IV is wrong, or the "
               "input was cut or changed; if it was not padded that way, give "
               "the padding as none or zero");
}

RawCipher RawCipher::ForEarlyPart() const {
  RawCipher part = *this;
  part.format.padding = Padding::kNone;
  return part;
}

std::string RawCipher::NextIv(const sm4::Job& job) {
  const bool reads_ciphertext =
      job.op == sm4::Op::kCbcDecrypt || job.op == sm4::Op::kCfbDecrypt;
  const Bytes input = job.input.last(kBlockBytes);
  std::string iv(
      AsText(reads_ciphertext ? input : job.output.last(kBlockBytes)));
  for (size_t i = 0; job.op == sm4::Op::kOfb && i < kBlockBytes; ++i) {
    iv[i] ^= input[i];
  }
  return iv;
}

absl::Status RawCipher::CheckIsOneValue(Bytes plaintext,
                                        size_t line_bytes) const {
  if (line_bytes == 0 || padding() != Padding::kPkcs7) return absl::OkStatus();
  const size_t reach =
      std::min(plaintext.size(), kLinesChecked * line_bytes + 1);
  uint64_t unpadded = 0;
  size_t padding_bytes = 0;
  for (size_t end = line_bytes - prefix_bytes();
       end >= kBlockBytes && end < reach; end += line_bytes) {
    const size_t count = Pkcs7Bytes(plaintext.first(end).last<kBlockBytes>());
    unpadded |= MaskIfZero(count);
    padding_bytes += count;
  }
  if ((padding_bytes & ~unpadded) == 0) return absl::OkStatus();
  return SeveralValues("each line has padding of its own");
}

Padding RawCipher::padding() const {
  if (format.padding != Padding::kDefault) return format.padding;
  return mode().takes_whole_blocks ? Padding::kPkcs7 : Padding::kNone;
}

bool RawCipher::is_serial() const {
  return mode().chains && (encrypts() || key.purpose == Purpose::kOfb);
}

}  // namespace sm4d
