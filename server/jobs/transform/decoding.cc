#include "server/jobs/transform/decoding.h"

#include <algorithm>
#include <utility>

#include "common/base/limits.h"

namespace sm4d {
namespace {

constexpr size_t kTextBlockBytes = 64 * kKibibyte;

}  // namespace

DecodingReader::DecodingReader(StoredObject& stored, const RawCipher& cipher)
    : stored_(stored),
      encoding_(cipher.format.encoding),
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
          ""),
      decoder_(cipher.MakeDecoder()) {}

uint64_t DecodingReader::most_bytes() const {
  const uint64_t unread = stored_.size - offset_;
  return decoded_.size() - taken_ +
         (IsText(encoding_) ? decoder_.MostBytes(unread) : unread);
}

absl::Status DecodingReader::CheckStart() {
  if (IsText(encoding_)) {
    while (decoded_.size() < kCiphertextStartBytes && offset_ < stored_.size) {
      SM4D_RETURN_IF_ERROR(DecodeMore());
    }
    return CheckCiphertextStart(AsBytes(decoded_), encoding_);
  }
  // A small source still takes one read.
  decoded_.resize(std::min<uint64_t>(stored_.size, kTextBlockBytes));
  if (!decoded_.empty()) {
    SM4D_RETURN_IF_ERROR(stored_.ReadAt(0, AsMutableBytes(decoded_)));
  }
  offset_ = decoded_.size();
  return CheckCiphertextStart(AsBytes(decoded_), encoding_);
}

absl::StatusOr<size_t> DecodingReader::Read(MutableBytes buffer) {
  if (!std::exchange(has_checked_start_, true)) {
    SM4D_RETURN_IF_ERROR(CheckStart());
  }
  for (size_t filled = 0;;) {
    // Even once the buffer is full, to learn whether that was the end.
    while (IsText(encoding_) && taken_ == decoded_.size() &&
           offset_ < stored_.size) {
      decoded_.clear();
      taken_ = 0;
      SM4D_RETURN_IF_ERROR(DecodeMore());
    }
    const size_t count =
        std::min(buffer.size() - filled, decoded_.size() - taken_);
    std::copy_n(decoded_.data() + taken_, count, buffer.data() + filled);
    taken_ += count;
    filled += count;
    if (IsText(encoding_) && count > 0) continue;
    const MutableBytes rest = buffer.subspan(filled).first(
        std::min<uint64_t>(buffer.size() - filled, stored_.size - offset_));
    if (!rest.empty()) SM4D_RETURN_IF_ERROR(stored_.ReadAt(offset_, rest));
    offset_ += rest.size();
    return filled + rest.size();
  }
}

absl::Status DecodingReader::DecodeMore() {
  absl::StatusOr<std::string_view> block = text_.Peek(1);
  // The end shows whether the last character is whole.
  if (block.ok() && offset_ == stored_.size) block = text_.Peek(SIZE_MAX);
  if (absl::IsInvalidArgument(block.status())) {
    return Error(Code::kInvalidArgument,
                 "it is not {}, or is cut short; check --encoding ({})",
                 IsHex(encoding_) ? "hex" : "Base64",
                 MessageOf(block.status()));
  }
  SM4D_RETURN_IF_ERROR(block.status());
  SM4D_RETURN_IF_ERROR(decoder_.Add(*block, offset_ == stored_.size, decoded_));
  text_.Skip(block->size());
  return absl::OkStatus();
}

}  // namespace sm4d
