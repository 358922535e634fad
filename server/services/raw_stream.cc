#include "server/services/raw_stream.h"

#include <algorithm>
#include <utility>

namespace sm4d {
namespace {

// Any stream may hold this much input, so a short message never waits its turn.
constexpr size_t kFreelyGatheredBytes = 2 * kMebibyte;

RawRun RunWithNoInput(RawCipher cipher) {
  std::string iv(AsText(std::exchange(cipher.iv, {})));
  std::string aad(AsText(std::exchange(cipher.aad, {})));
  return {
      .cipher = std::move(cipher), .iv = std::move(iv), .aad = std::move(aad)};
}

absl::Status CheckFitsWhole(const RawCipher& cipher, uint64_t input_bytes) {
  if (IsXts(cipher.key.purpose)) {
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
                                       StreamPeer& peer, StreamSlots::Slot slot)
    : Stream(std::move(call), resources, peer, std::move(slot)),
      next_(RunWithNoInput(cipher)) {}

// CBC and ECB keep input in hand. So the last piece is known for the last, and
// a short message with bad padding releases nothing.
bool PiecewiseRawStream::HasEnoughToCut() {
  const size_t held_back = next_.cipher.takes_whole_blocks() ? kMebibyte : 0;
  return input_ended() || uncut().size() > held_back;
}

bool PiecewiseRawStream::WantsInput() {
  return !HasEnoughToCut() && PieceBytesAllowed() > 0;
}

absl::Status PiecewiseRawStream::Cut() {
  if (input_ended() || !next_.cipher.takes_whole_blocks()) {
    SM4D_RETURN_IF_ERROR(next_.cipher.CheckSize(input_bytes()));
  }
  if (input_ended() && uncut().empty()) {
    EndOutput();
    return absl::OkStatus();
  }
  const size_t allowed = PieceBytesAllowed();
  if (allowed == 0 || !HasEnoughToCut()) return absl::OkStatus();

  RawRun run = next_;
  run.input = uncut().Subcord(0, allowed);
  if (run.cipher.key.purpose == Purpose::kCtr) {
    run.cipher.offset += input_bytes() - uncut().size();
  } else if (run.cipher.key.purpose == Purpose::kCbc) {
    next_.iv = std::string(run.input.Subcord(
        run.input.size() - sm4::kBlockBytes, sm4::kBlockBytes));
  }
  uncut().RemovePrefix(run.input.size());
  if (!uncut().empty()) run.cipher.padding = Padding::kNone;

  const size_t bytes = run.buffer_bytes();
  StartPiece(resources().buffers, bytes,
             [run = std::move(run)](BufferPool::Buffer buffer) mutable {
               return std::make_shared<RawPiece>(std::move(run),
                                                 std::move(buffer));
             });
  return absl::OkStatus();
}

WholeRawStream::WholeRawStream(Call call, const RawCipher& cipher,
                               const StreamResources& resources,
                               WholeMessageMemory memory, StreamPeer& peer,
                               StreamSlots::Slot slot)
    : Stream(std::move(call), resources, peer, std::move(slot)),
      run_(RunWithNoInput(cipher)),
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
  SM4D_RETURN_IF_ERROR(CheckFitsWhole(run_.cipher, input_bytes()));
  if (!input_ended()) return absl::OkStatus();
  SM4D_RETURN_IF_ERROR(run_.cipher.CheckSize(input_bytes()));

  run_.input = std::exchange(uncut(), {});
  const bool is_small = input_bytes() <= PieceBytesAllowed() + sm4::kTagBytes;
  const size_t bytes = run_.buffer_bytes();
  // The share lasts until the input has moved into the buffer.
  StartPiece(is_small ? resources().buffers : memory_.buffers, bytes,
             [run = std::move(run_),
              share = std::move(share_)](BufferPool::Buffer buffer) mutable {
               return std::make_shared<RawPiece>(std::move(run),
                                                 std::move(buffer));
             });
  EndOutput();
  return absl::OkStatus();
}

}  // namespace sm4d
