// Checks a Stream's calls, and passes them to its mode.

#include "sm4/stream.h"

#include <bit>
#include <optional>

#include "cpu/modes/counter_stream.h"
#include "cpu/modes/feedback_stream.h"
#include "cpu/wipe_stack.h"

namespace sm4 {
namespace {

constexpr uint64_t kMaxGcmAadBytes = (uint64_t{1} << 61) - 1;

constexpr bool IsGcm(Op op) { return op == Op::kGcmSeal || op == Op::kGcmOpen; }
constexpr bool Counts(Op op) { return op == Op::kCtr || IsGcm(op); }

constexpr bool IsEcb(Op op) {
  return op == Op::kEcbEncrypt || op == Op::kEcbDecrypt;
}

constexpr bool TakesWholeBlocks(Op op) {
  return IsEcb(op) || op == Op::kCbcEncrypt || op == Op::kCbcDecrypt;
}

constexpr bool FeedsBackBytes(Op op) {
  return op == Op::kCfbEncrypt || op == Op::kCfbDecrypt || op == Op::kOfb;
}

Result CheckStart(Op op, size_t iv_size, uint64_t offset) {
  if (!Counts(op) && !TakesWholeBlocks(op) && !FeedsBackBytes(op)) {
    return Result::kUnknownOp;
  }
  if (IsGcm(op) ? iv_size == 0 : !IsEcb(op) && iv_size != kBlockBytes) {
    return Result::kBadIvSize;
  }
  const bool can_seek =
      op == Op::kCtr || (FeedsBackBytes(op) && offset < kBlockBytes);
  return offset == 0 || can_seek ? Result::kOk : Result::kOutOfOrder;
}

}  // namespace

// The modes' functions are compiled apart, so their frames lie below the
// caller's, where WipeStack reaches.
class Stream::State {
 public:
  explicit State(const Kernel& kernel) : cipher(kernel) {}

  size_t stack_bytes(size_t text_bytes = 0) const {
    return cipher.kernel().stack_bytes +
           (text_bytes >= kStrideBytes ? kStrideStackBytes : 0);
  }

  Cipher cipher;
  CounterStream counter;
  FeedbackStream feedback;
  bool has_key = false;
  // Of the message in progress.
  std::optional<Op> op;
};

Stream::Stream(const Backend& backend)
    : state_(std::make_unique<State>(*backend.kernel)) {}

Stream::Stream(const Stream& other)
    : state_(std::make_unique<State>(*other.state_)) {}

Stream::~Stream() = default;

void Stream::SetKey(std::span<const uint8_t, kKeyBytes> key) {
  state_->cipher.UseBytes(key.data());
  state_->has_key = true;
  state_->op.reset();
  WipeStack(state_->stack_bytes());
}

Result Stream::Start(Op op, Bytes iv, uint64_t offset) {
  State& state = *state_;
  if (!state.has_key) return Result::kMissingKey;
  const Result result = CheckStart(op, iv.size(), offset);
  if (result != Result::kOk) return result;
  state.op = op;
  if (op == Op::kCtr) {
    state.counter.StartCtr(Read<Block>(iv.data()), offset);
  } else if (IsGcm(op)) {
    state.counter.StartGcm(
        state.cipher, op == Op::kGcmSeal ? Hashed::kOutput : Hashed::kInput,
        iv);
    if (iv.size() != kGcmNonceBytes) WipeStack(state.stack_bytes());
  } else {
    state.feedback.Start(op, IsEcb(op) ? Block{} : Read<Block>(iv.data()),
                         offset);
  }
  return Result::kOk;
}

Result Stream::Authenticate(Bytes aad) {
  State& state = *state_;
  if (!state.op || !IsGcm(*state.op) || state.counter.text_bytes() > 0) {
    return Result::kOutOfOrder;
  }
  if (aad.size() > kMaxGcmAadBytes - state.counter.aad_bytes()) {
    return Result::kInputTooLong;
  }
  state.counter.Authenticate(state.cipher, aad);
  WipeStack(state.stack_bytes());
  return Result::kOk;
}

Result Stream::Update(Bytes input, std::span<uint8_t> output) {
  State& state = *state_;
  if (!state.op) return Result::kOutOfOrder;
  const Op op = *state.op;
  if (output.size() != input.size()) return Result::kBadOutputSize;
  if (OverlapPartly(input, output)) return Result::kOverlappingBuffers;
  if (TakesWholeBlocks(op) && input.size() % kBlockBytes != 0) {
    return Result::kPartialBlock;
  }
  if (IsGcm(op) && input.size() > kMaxGcmBytes - state.counter.text_bytes()) {
    return Result::kInputTooLong;
  }
  if (input.empty()) return Result::kOk;
  if (Counts(op)) {
    state.counter.Update(state.cipher, input, output.data());
  } else {
    Block scratch[ScratchBlocksFor(SIZE_MAX)];
    state.feedback.Update(state.cipher, input, output.data(), scratch);
    if (op == Op::kCbcDecrypt || op == Op::kCfbDecrypt) {
      Wipe(scratch, ScratchBlocksFor(input.size()) * sizeof(Block));
    }
  }
  WipeStack(state.stack_bytes(input.size()));
  return Result::kOk;
}

Result Stream::Finish(std::span<uint8_t, kTagBytes> tag) {
  State& state = *state_;
  if (!state.op || !IsGcm(*state.op)) return Result::kOutOfOrder;
  state.op.reset();
  state.counter.Finish(state.cipher, tag.data());
  WipeStack(state.stack_bytes());
  return Result::kOk;
}

Result Stream::Verify(Bytes tag) {
  if (tag.size() < 12 || tag.size() > kTagBytes) return Result::kBadTagSize;
  Secret<Block> right;
  const Result result = Finish(right.bytes);
  if (result != Result::kOk) return result;
  Wipe(right.bytes + tag.size(), kTagBytes - tag.size());
  return Equal(right, PaddedBlock(tag, 0)) ? Result::kOk
                                           : Result::kAuthenticationFailed;
}

std::array<uint8_t, kBlockBytes> Stream::next_iv() const {
  const State& state = *state_;
  if (!state.op || IsGcm(*state.op)) return {};
  return std::bit_cast<std::array<uint8_t, kBlockBytes>>(
      state.op == Op::kCtr ? state.counter.next_counter()
                           : state.feedback.next_iv());
}

size_t Stream::block_offset() const {
  const State& state = *state_;
  if (!state.op) return 0;
  return Counts(*state.op) ? state.counter.block_offset()
                           : state.feedback.block_offset();
}

}  // namespace sm4
