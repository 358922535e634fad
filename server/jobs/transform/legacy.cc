#include "server/jobs/transform/legacy.h"

#include <algorithm>

#include "server/jobs/plan/migration.h"
#include "server/jobs/transform/decoding.h"

namespace sm4d {
namespace {

class LegacyReader : public PlaintextReader {
 public:
  LegacyReader(StoredObject& stored, RawCipher cipher)
      : reader_(stored, cipher),
        cipher_(std::move(cipher)),
        iv_(AsText(cipher_.iv)) {}

  size_t whole_bytes() const override {
    constexpr size_t kMost = kMaxRawGcmBytes + sm4::kTagBytes;
    return is_whole() ? std::min<uint64_t>(reader_.most_bytes(), kMost) : 0;
  }

  absl::Status Prepare(CipherQueue& queue, MutableBytes whole) override {
    if (cipher_.format.iv_prefix) {
      iv_.resize(cipher_.prefix_bytes());
      SM4D_ASSIGN_OR_RETURN(const size_t size,
                            reader_.Read(AsMutableBytes(iv_)));
      if (size < iv_.size()) return cipher_.TooShortForPrefix();
    }
    cipher_.iv = AsBytes(iv_);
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
    piece_cipher_ = reader_.is_at_end() ? cipher_ : cipher_.ForEarlyPart();
    line_bytes_ = read_ == 0 ? reader_.line_bytes() : 0;
    if (cipher_.mode().can_seek) piece_cipher_.offset = read_;
    read_ += size;
    MutableBytes room = queue.Allocate(size);
    op_ = piece_cipher_.MakeJob(input, room);
    queue.Add({&op_, 1});
    return absl::OkStatus();
  }

  absl::StatusOr<PlainPiece> Take() override {
    if (is_whole()) return PlainPiece{piece_, opened_.empty()};
    SM4D_RETURN_IF_ERROR(cipher_.CheckIsOneValue(op_.output, line_bytes_));
    SM4D_ASSIGN_OR_RETURN(const Bytes bytes, piece_cipher_.ResultOf(op_));
    if (cipher_.mode().chains && !reader_.is_at_end()) {
      std::ranges::copy(RawCipher::NextIv(op_), iv_.begin());
    }
    return PlainPiece{bytes, reader_.is_at_end()};
  }

 private:
  // No byte may be released before the one tag has been checked.
  bool is_whole() const { return cipher_.mode().tag_bytes > 0; }

  absl::Status QueueWhole(CipherQueue& queue, MutableBytes whole) {
    SM4D_ASSIGN_OR_RETURN(const size_t size, reader_.Read(whole));
    if (!reader_.is_at_end()) {
      return Error(
          Code::kResourceExhausted,
          "the limit for a GCM or CCM source is {} MiB, since it is held "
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
  sm4::Job op_;

  RawCipher piece_cipher_;
  uint64_t read_ = 0;
  size_t line_bytes_ = 0;

  Bytes opened_;
  Bytes piece_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PlaintextReader>> PlaintextOfLegacy(
    StoredObject& stored, const JobSpec& spec, const JobEntry& entry,
    const KeyAccess& keys) {
  SM4D_ASSIGN_OR_RETURN(RawCipher cipher, LegacyCipherOf(spec, entry, keys));
  return std::make_unique<LegacyReader>(stored, std::move(cipher));
}

}  // namespace sm4d
