#include "server/services/raw_stream.h"

#include <algorithm>
#include <utility>

namespace sm4d {
namespace {

// Any stream may hold this much input, so a short message never waits its turn.
constexpr size_t kFreelyGatheredBytes = 2 * kMebibyte;

absl::Status CheckFitsWhole(const RawCipher& cipher, uint64_t input_bytes) {
  if (cipher.mode().is_for_sectors) {
    if (input_bytes <= sm4::kMaxXtsBytes) return absl::OkStatus();
    return Error(Code::kResourceExhausted,
                 "the input is one XTS data unit, and the limit for that is {} "
                 "MiB; give each sector apart, with its own tweak",
                 sm4::kMaxXtsBytes / kMebibyte);
  }
  const size_t tag = cipher.encrypts() ? 0 : cipher.tag_bytes();
  if (input_bytes <= kMaxRawGcmBytes + tag) return absl::OkStatus();
  return Error(Code::kResourceExhausted,
               "the limit for a raw {} message is {} MiB of plaintext, since "
               "it is held whole; split it, or make it an object with `sm4ctl "
               "encrypt` or EncryptObject",
               cipher.key.purpose == Purpose::kGcm ? "GCM" : "CCM",
               kMaxRawGcmBytes / kMebibyte);
}

}  // namespace

RawStream::RawStream(Call call, const RawCipher& cipher,
                     const StreamResources& resources, StreamPeer& peer)
    : Stream(std::move(call), resources, peer), parameters_(cipher) {
  if (!IsText(cipher.format.encoding)) return;
  if (cipher.encrypts()) {
    encoder_.emplace(cipher.format.encoding);
  } else {
    decoder_ = cipher.MakeDecoder();
  }
}

absl::Status RawStream::Cut() {
  SM4D_RETURN_IF_ERROR(TakeInput());
  if (!has_start_) SM4D_RETURN_IF_ERROR(TakeStart());
  return has_start_ ? CutBody() : absl::OkStatus();
}

absl::Status RawStream::TakeInput() {
  absl::Cord input = std::exchange(uncut(), {});
  if (decoder_) {
    std::string bytes;
    SM4D_RETURN_IF_ERROR(
        decoder_->Add(std::string(input), input_ended(), bytes));
    parameters_.line_bytes = has_begun_output_ ? 0 : decoder_->line_bytes();
    input = std::move(bytes);
  }
  body_bytes_ += input.size();
  body_.Append(std::move(input));
  return absl::OkStatus();
}

absl::Status RawStream::TakeStart() {
  const RawCipher cipher = parameters_.Borrowed();
  // A part from an offset may start with anything.
  if (!cipher.encrypts() && cipher.offset == 0) {
    const size_t prefix = cipher.prefix_bytes();
    const size_t wanted = std::max(prefix, kCiphertextStartBytes);
    if (body_.size() < wanted && !input_ended()) return absl::OkStatus();
    const std::string start(body_.Subcord(0, wanted));
    SM4D_RETURN_IF_ERROR(
        CheckCiphertextStart(AsBytes(start), cipher.format.encoding));
    if (start.size() < prefix) return cipher.TooShortForPrefix();
    if (prefix > 0) parameters_.iv = start.substr(0, prefix);
    body_.RemovePrefix(prefix);
    body_bytes_ -= prefix;
  }
  has_start_ = true;
  return absl::OkStatus();
}

absl::Status RawStream::CheckWholeBody() {
  const RawCipher cipher = parameters_.Borrowed();
  SM4D_RETURN_IF_ERROR(cipher.CheckSize(body_bytes_));
  return body_.empty() ? absl::OkStatus()
                       : cipher.CheckLastByte(body_[body_.size() - 1]);
}

void RawStream::BeginOutput() {
  const RawCipher& cipher = parameters_.cipher;
  if (!std::exchange(has_begun_output_, true) && cipher.encrypts() &&
      cipher.format.iv_prefix) {
    AddOutput(absl::Cord(parameters_.iv));
  }
}

// The encoder needs an output that it knows for the last.
void RawStream::EndRawOutput() {
  if (encoder_) AddOutput({});
  EndOutput();
}

absl::Cord RawStream::Rewrite(absl::Cord output, bool is_last) {
  return encoder_ ? absl::Cord(encoder_->Add(std::string(output), is_last))
                  : output;
}

// So the last piece is known for the last, the others are whole blocks, and a
// short message with bad padding releases nothing.
bool PiecewiseRawStream::KeepsInputInHand() {
  const RawCipher& cipher = parameters().cipher;
  return !cipher.mode().can_seek || cipher.is_padded() ||
         IsText(cipher.format.encoding);
}

bool PiecewiseRawStream::HasEnoughToCut() {
  return input_ended() || body().size() > (KeepsInputInHand() ? kMebibyte : 0);
}

bool PiecewiseRawStream::WantsInput() {
  return !has_start() || (!HasEnoughToCut() && PieceBytesAllowed() > 0);
}

absl::Status PiecewiseRawStream::CutBody() {
  if (input_ended() || !KeepsInputInHand()) {
    SM4D_RETURN_IF_ERROR(CheckWholeBody());
  }
  if (next_iv_ != nullptr) {
    if (has_pieces()) return absl::OkStatus();
    parameters().iv = *std::exchange(next_iv_, nullptr);
  }
  const size_t allowed = PieceBytesAllowed();
  if (allowed == 0 || !HasEnoughToCut()) return absl::OkStatus();

  BeginOutput();
  RawParameters part = parameters();
  const absl::Cord input = body().Subcord(0, allowed);
  if (part.cipher.mode().can_seek) {
    part.cipher.offset += body_bytes() - body().size();
  }
  body().RemovePrefix(input.size());
  const bool is_last = input_ended() && body().empty();
  if (!is_last) {
    part.is_early = true;
    if (part.cipher.is_serial()) {
      part.next_iv = next_iv_ = std::make_shared<std::string>();
    } else if (part.cipher.mode().chains) {
      parameters().iv = std::string(
          input.Subcord(input.size() - sm4::kBlockBytes, sm4::kBlockBytes));
    }
  }
  if (part.cipher.OutputBytes(input.size()) > 0) {
    StartPiece(resources().buffers,
               std::make_shared<RawPiece>(std::move(part), input));
  }
  if (is_last) EndRawOutput();
  return absl::OkStatus();
}

bool WholeRawStream::WantsInput() {
  if (body().size() <= kFreelyGatheredBytes) return true;
  if (share_ == nullptr) {
    share_ = std::make_unique<GatheringLimit::Share>(
        memory_.gathering,
        [this, weak = weak_from_this()](const absl::Status& status) {
          if (const auto alive = weak.lock()) {
            On([this, status] { FailIfError(status); });
          }
        });
  }
  return share_->MayGrowFrom(body().size());
}

absl::Status WholeRawStream::CutBody() {
  SM4D_RETURN_IF_ERROR(CheckFitsWhole(parameters().cipher, body_bytes()));
  if (!input_ended()) return absl::OkStatus();
  SM4D_RETURN_IF_ERROR(CheckWholeBody());

  BeginOutput();
  const bool is_small = body_bytes() <= PieceBytesAllowed() + sm4::kTagBytes;
  auto piece = std::make_shared<RawPiece>(
      parameters(), std::exchange(body(), {}), std::move(share_));
  StartPiece(is_small ? resources().buffers : memory_.buffers,
             std::move(piece));
  EndRawOutput();
  return absl::OkStatus();
}

void WholeRawStream::OnFinish() {
  body().Clear();
  share_.reset();
}

}  // namespace sm4d
