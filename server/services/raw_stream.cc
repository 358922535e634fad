#include "server/services/raw_stream.h"

#include <algorithm>
#include <utility>

namespace sm4d {
namespace {

// Any stream may hold this much input, so a short message never waits its turn.
constexpr size_t kFreelyGatheredBytes = 2 * kMebibyte;

absl::Status CheckFitsWhole(const RawCipher& cipher, uint64_t input_bytes) {
  if (TraitsOf(cipher.key.purpose).is_for_sectors) {
    if (input_bytes <= sm4::kMaxXtsBytes) return absl::OkStatus();
    return Error(Code::kResourceExhausted,
                 "the input is one XTS data unit, and the limit for that is {} "
                 "MiB; give each sector apart, with its own tweak",
                 sm4::kMaxXtsBytes / kMebibyte);
  }
  const size_t tag =
      cipher.direction == Direction::kDecrypt ? sm4::kTagBytes : 0;
  if (input_bytes <= kMaxRawGcmBytes + tag) return absl::OkStatus();
  return Error(Code::kResourceExhausted,
               "the limit for a raw GCM message is {} MiB of plaintext, since "
               "it is held whole; split it, or make it an object with `sm4ctl "
               "encrypt` or EncryptObject",
               kMaxRawGcmBytes / kMebibyte);
}

}  // namespace

PiecewiseRawStream::PiecewiseRawStream(Call call, const RawCipher& cipher,
                                       const StreamResources& resources,
                                       StreamPeer& peer)
    : Stream(std::move(call), resources, peer), next_(cipher) {}

// CBC and ECB keep input in hand. So the last piece is known for the last, and
// a short message with bad padding releases nothing.
bool PiecewiseRawStream::HasEnoughToCut() {
  const size_t held_back =
      next_.cipher.mode().takes_whole_blocks ? kMebibyte : 0;
  return input_ended() || uncut().size() > held_back;
}

bool PiecewiseRawStream::WantsInput() {
  return !HasEnoughToCut() && PieceBytesAllowed() > 0;
}

absl::Status PiecewiseRawStream::Cut() {
  if (input_ended() || !next_.cipher.mode().takes_whole_blocks) {
    SM4D_RETURN_IF_ERROR(next_.cipher.CheckSize(input_bytes()));
  }
  if (input_ended() && uncut().empty()) {
    EndOutput();
    return absl::OkStatus();
  }
  const size_t allowed = PieceBytesAllowed();
  if (allowed == 0 || !HasEnoughToCut()) return absl::OkStatus();

  RawParameters parameters = next_;
  const absl::Cord input = uncut().Subcord(0, allowed);
  if (next_.cipher.mode().can_seek) {
    parameters.cipher.offset += input_bytes() - uncut().size();
  } else if (next_.cipher.key.purpose == Purpose::kCbc) {
    next_.iv = std::string(
        input.Subcord(input.size() - sm4::kBlockBytes, sm4::kBlockBytes));
  }
  uncut().RemovePrefix(input.size());
  if (!uncut().empty()) parameters.cipher.padding = Padding::kNone;
  StartPiece(resources().buffers,
             std::make_shared<RawPiece>(std::move(parameters), input));
  return absl::OkStatus();
}

WholeRawStream::WholeRawStream(Call call, const RawCipher& cipher,
                               const StreamResources& resources,
                               WholeMessageMemory memory, StreamPeer& peer)
    : Stream(std::move(call), resources, peer),
      parameters_(cipher),
      memory_(std::move(memory)) {}

bool WholeRawStream::WantsInput() {
  if (uncut().size() <= kFreelyGatheredBytes) return true;
  if (share_ == nullptr) {
    share_ = std::make_unique<GatheringLimit::Share>(
        memory_.gathering,
        [this, weak = weak_from_this()](const absl::Status& status) {
          if (const auto alive = weak.lock()) {
            On([this, status] { FailIfError(status); });
          }
        });
  }
  return share_->MayGrowFrom(uncut().size());
}

absl::Status WholeRawStream::Cut() {
  SM4D_RETURN_IF_ERROR(CheckFitsWhole(parameters_.cipher, input_bytes()));
  if (!input_ended()) return absl::OkStatus();
  SM4D_RETURN_IF_ERROR(parameters_.cipher.CheckSize(input_bytes()));

  const bool is_small = input_bytes() <= PieceBytesAllowed() + sm4::kTagBytes;
  auto piece = std::make_shared<RawPiece>(
      std::move(parameters_), std::exchange(uncut(), {}), std::move(share_));
  StartPiece(is_small ? resources().buffers : memory_.buffers,
             std::move(piece));
  EndOutput();
  return absl::OkStatus();
}

}  // namespace sm4d
