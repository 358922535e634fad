#include "server/services/stream.h"

#include <utility>

namespace sm4d {
namespace {

constexpr size_t kPieceBytes = kMebibyte;
// Its buffer fits 256 KiB, even if all of it has to be joined.
constexpr size_t kScarcePieceBytes = 112 * kKibibyte;
// A full piece of an object, with its tags.
constexpr size_t kMaxReplyBytes = kPieceBytes + kKibibyte;
// Filling a larger buffer would hold up a thread that serves the network.
constexpr size_t kInlineFillBytes = 4 * kMebibyte;

}  // namespace

Stream::Stream(Call call, const StreamResources& resources, StreamPeer& peer)
    : call_(std::move(call)), resources_(resources), peer_(peer) {}

void Stream::Push(absl::Cord input) {
  On([this, input = std::move(input)]() mutable {
    awaiting_input_ = false;
    input_bytes_ += input.size();
    uncut_.Append(std::move(input));
  });
}

void Stream::EndInput() {
  On([this] { input_ended_ = true; });
}

void Stream::OutputTaken() {
  On([this] {
    sending_ = false;
    if ((*pieces_.front())->empty()) pieces_.pop_front();
  });
}

void Stream::Abort(absl::Status why) {
  On([this, why = std::move(why)] { failure_.Update(why); });
}

void Stream::On(Task event) {
  const auto keep_alive = shared_from_this();
  strand_.Run([this, event = std::move(event)]() mutable {
    if (finished_) return;
    event();
    Advance();
  });
}

// Buffers are asked for one at a time, so that a later piece never holds the
// memory that an earlier one waits for.
void Stream::Advance() {
  if (failure_.ok() && !all_cut_ && !awaiting_buffer_) failure_ = Cut();
  if (failure_.ok()) SendReadyOutput();

  if (!failure_.ok() || (all_cut_ && pieces_.empty())) {
    if (sending_) return;
    finished_ = true;
    pieces_.clear();
    uncut_.Clear();
    OnFinish();
    peer_.Finish(failure_);
    return;
  }
  if (!input_ended_ && !awaiting_input_ && WantsInput()) {
    awaiting_input_ = true;
    peer_.RequestInput();
  }
}

// Once memory is scarce each stream has one small piece at a time, and the
// pool's other half holds those of all the streams there can be. So stalled
// readers cannot stop anyone else.
size_t Stream::PieceBytesAllowed() const {
  if (resources_.buffers.is_scarce()) {
    return pieces_.empty() ? kScarcePieceBytes : 0;
  }
  return pieces_.size() < resources_.window ? kPieceBytes : 0;
}

void Stream::StartPiece(BufferPool& pool, std::shared_ptr<Piece> piece) {
  awaiting_buffer_ = true;
  const size_t bytes = piece->buffer_bytes();
  pool.Acquire(bytes, [self = shared_from_this(), piece = std::move(piece),
                       output = &pieces_.emplace_back()](
                          absl::StatusOr<BufferPool::Buffer> buffer) mutable {
    const bool is_long = piece->buffer_bytes() > kInlineFillBytes;
    Task run = [self, buffer = std::move(buffer), piece = std::move(piece),
                output]() mutable {
      self->RunPiece(std::move(buffer), std::move(piece), output);
    };
    if (is_long) {
      self->resources_.threads.Post(self->call_.urgency.priority,
                                    std::move(run));
    } else {
      run();
    }
  });
}

// This is no event, so `output` may be gone.
void Stream::RunPiece(absl::StatusOr<BufferPool::Buffer> buffer,
                      std::shared_ptr<Piece> piece, Output* output) {
  if (finished_) return;
  if (!buffer.ok()) return Abort(buffer.status());
  piece->Fill(*std::move(buffer));
  On([this, piece = std::move(piece), output] {
    awaiting_buffer_ = false;
    resources_.batcher.Run(
        piece,
        {.priority = call_.urgency.priority,
         .deadline = call_.urgency.deadline,
         .cancelled = [this] { return finished_.load(); }},
        [self = shared_from_this(), output](absl::StatusOr<absl::Cord> result) {
          self->On([output, result = std::move(result)]() mutable {
            *output = std::move(result);
          });
        });
  });
}

// A failed piece fails the stream in its turn, so the first fault is reported.
void Stream::SendReadyOutput() {
  if (sending_ || pieces_.empty()) return;
  Output& piece = pieces_.front();
  if (!piece.has_value()) return;
  failure_ = piece->status();
  if (!failure_.ok()) return;
  absl::Cord& rest = **piece;
  absl::Cord output = rest.Subcord(0, kMaxReplyBytes);
  rest.RemovePrefix(output.size());
  sending_ = true;
  peer_.Send(Rewrite(std::move(output),
                     all_cut_ && pieces_.size() == 1 && rest.empty()));
}

}  // namespace sm4d
