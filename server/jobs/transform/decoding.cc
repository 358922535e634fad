#include "server/jobs/transform/decoding.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include <algorithm>

#include "common/base/limits.h"
#include "common/base/typing.h"

namespace sm4d {
namespace {

constexpr size_t kTextBlockBytes = 64 * kKibibyte;

// Some programs encode a buffer at a time, each with its own padding.
std::optional<std::string> FromBase64(std::string digits) {
  std::ranges::replace(digits, '-', '+');
  std::ranges::replace(digits, '_', '/');
  std::string out;
  std::string part;
  for (std::string_view rest = digits; !rest.empty();) {
    const size_t size =
        std::min(rest.size(), rest.find_first_not_of('=', rest.find('=')));
    if (!absl::Base64Unescape(std::string(rest.substr(0, size)), &part)) {
      return std::nullopt;
    }
    out += part;
    rest.remove_prefix(size);
  }
  return out;
}

}  // namespace

DecodingReader::DecodingReader(StoredObject& stored, SourceEncoding encoding)
    : stored_(stored),
      encoding_(encoding),
      text_(
          [this]() -> absl::StatusOr<Bytes> {
            block_.resize(
                std::min<uint64_t>(kTextBlockBytes, stored_.size - offset_));
            if (block_.empty()) return Bytes();
            SM4D_RETURN_IF_ERROR(
                stored_.ReadAt(offset_, AsMutableBytes(block_)));
            offset_ += block_.size();
            return AsBytes(block_);
          },
          "") {}

uint64_t DecodingReader::most_bytes() const {
  const uint64_t unread = stored_.size - offset_ + digits_.size();
  if (encoding_ == SourceEncoding::kBinary) return unread;
  return decoded_.size() - taken_ +
         (encoding_ == SourceEncoding::kHex ? (unread + 1) / 2
                                            : (3 * unread + 3) / 4);
}

absl::StatusOr<size_t> DecodingReader::Read(MutableBytes buffer) {
  if (encoding_ == SourceEncoding::kBinary) {
    buffer = buffer.first(std::min<uint64_t>(buffer.size(), most_bytes()));
    SM4D_RETURN_IF_ERROR(stored_.ReadAt(offset_, buffer));
    offset_ += buffer.size();
    return buffer.size();
  }
  for (size_t filled = 0;;) {
    // Even once the buffer is full, to learn whether that was the end.
    while (taken_ == decoded_.size() && offset_ < stored_.size) {
      SM4D_RETURN_IF_ERROR(DecodeMore());
    }
    const size_t count =
        std::min(buffer.size() - filled, decoded_.size() - taken_);
    if (count == 0) return filled;
    std::copy_n(&decoded_[taken_], count, &buffer[filled]);
    taken_ += count;
    filled += count;
  }
}

absl::Status DecodingReader::DecodeMore() {
  const bool is_hex = encoding_ == SourceEncoding::kHex;
  const auto refusal = [is_hex](const std::string& more) {
    return Error(Code::kInvalidArgument,
                 "it is not {}, or is cut short; check --encoding{}",
                 is_hex ? "hex" : "Base64", more);
  };
  absl::StatusOr<std::string_view> block = text_.Peek(1);
  // The end shows whether the last character is whole.
  if (block.ok() && offset_ == stored_.size) block = text_.Peek(SIZE_MAX);
  if (absl::IsInvalidArgument(block.status())) {
    return refusal(" (" + MessageOf(block.status()) + ")");
  }
  SM4D_RETURN_IF_ERROR(block.status());
  std::string text(*block);
  text_.Skip(text.size());
  std::erase_if(text, absl::ascii_isspace);
  text.insert(0, digits_);

  const size_t spare =
      offset_ == stored_.size ? 0 : text.size() % (is_hex ? 2 : 4);
  digits_ = text.substr(text.size() - spare);
  text.resize(text.size() - spare);
  taken_ = 0;
  std::optional<std::string> bytes =
      is_hex ? FromHex(text) : FromBase64(std::move(text));
  if (!bytes) return refusal(PunctuationHint(*block));
  decoded_ = *std::move(bytes);
  return absl::OkStatus();
}

}  // namespace sm4d
