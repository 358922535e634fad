#include "server/service/object_stream.h"

#include <algorithm>
#include <utility>

namespace sm4d {
namespace {

constexpr size_t kPieceChunks = 64;
// These fit 256 KiB, even if all have to be joined.
constexpr size_t kScarcePieceChunks = 7;

}  // namespace

ObjectStream::ObjectStream(StreamRequest request,
                           const StreamResources& resources, StreamPeer& peer,
                           std::shared_ptr<void> slot)
    : request_(std::move(request)),
      resources_(resources),
      peer_(peer),
      slot_(std::move(slot)) {}

void ObjectStream::Push(absl::Cord input) {
  On([this, input = std::move(input)]() mutable {
    awaiting_input_ = false;
    input_bytes_ += input.size();
    uncut_.Append(std::move(input));
  });
}

void ObjectStream::EndInput() {
  On([this] { input_ended_ = true; });
}

void ObjectStream::OutputTaken() {
  On([this] {
    sending_ = false;
    pieces_.pop_front();
  });
}

void ObjectStream::Abort(absl::Status why) {
  On([this, why = std::move(why)] { failure_.Update(why); });
}

void ObjectStream::On(Task event) {
  const auto keep_alive = shared_from_this();
  strand_.Run([this, event = std::move(event)]() mutable {
    if (finished_) return;
    event();
    Advance();
  });
}

void ObjectStream::Advance() {
  if (failure_.ok() && phase_ == Phase::kNeedsHeader) failure_ = StartHeader();
  if (failure_.ok()) failure_ = CutPiece();
  if (failure_.ok()) SendReadyOutput();

  if (!failure_.ok() || (phase_ == Phase::kAllCut && pieces_.empty())) {
    if (sending_) return;
    finished_ = true;
    pieces_.clear();
    uncut_.Clear();
    slot_.reset();
    peer_.Finish(failure_);
    return;
  }
  const bool hungry = uncut_.size() < InputChunkBytes(request_.direction) &&
                      ChunksAllowed() > 0;
  if (hungry && !input_ended_ && !std::exchange(awaiting_input_, true)) {
    peer_.RequestInput();
  }
}

absl::Status ObjectStream::StartHeader() {
  const KeyAccess keys = resources_.keys.AccessFor(request_.call.caller);
  std::shared_ptr<HeaderWork> work;
  if (request_.direction == Direction::kEncrypt) {
    SM4D_ASSIGN_OR_RETURN(KeyLease key, keys.LeaseToEncrypt(request_.key_name));
    SM4D_ASSIGN_OR_RETURN(work, HeaderWork::Sealing(std::move(key)));
  } else {
    if (uncut_.size() < kObjectHeaderBytes && !input_ended_) {
      return absl::OkStatus();
    }
    const std::string start(uncut_.Subcord(0, kObjectHeaderBytes));
    SM4D_ASSIGN_OR_RETURN(const ObjectHeader header,
                          ObjectHeader::Parse(AsBytes(start)));
    uncut_.RemovePrefix(kObjectHeaderBytes);
    SM4D_ASSIGN_OR_RETURN(KeyLease key, keys.LeaseToDecrypt(header.key_id()));
    work = HeaderWork::Opening(header, std::move(key));
  }
  phase_ = Phase::kHeaderRunning;
  Submit(work->batch(), Priority::kInteractive,
         [this, work](const absl::Status& status) {
           failure_.Update(status.ok() ? FinishHeader(*work) : status);
         });
  return absl::OkStatus();
}

absl::Status ObjectStream::FinishHeader(HeaderWork& work) {
  SM4D_ASSIGN_OR_RETURN(key_, work.Finish(AsBytes(request_.context)));
  if (request_.direction == Direction::kEncrypt) {
    pieces_.emplace_back(
        absl::Cord(std::string(AsText(work.header().bytes()))));
  }
  phase_ = Phase::kBody;
  return absl::OkStatus();
}

// For the next piece. Once memory is scarce each stream has one small piece at
// a time, and the pool's other half holds those of all the streams there can
// be. So stalled readers cannot stop anyone else.
size_t ObjectStream::ChunksAllowed() const {
  if (resources_.buffers.is_scarce())
    return pieces_.empty() ? kScarcePieceChunks : 0;
  return pieces_.size() < resources_.window ? kPieceChunks : 0;
}

// A full chunk is never the last, so none need be held back. Buffers are asked
// for one at a time, so that a later piece never holds the memory that an
// earlier one waits for.
absl::Status ObjectStream::CutPiece() {
  if (phase_ != Phase::kBody || awaiting_buffer_) return absl::OkStatus();
  const size_t allowed = ChunksAllowed();
  const size_t full = InputChunkBytes(request_.direction);
  const size_t chunks = std::min(uncut_.size() / full, allowed);
  const bool last = input_ended_ && chunks < allowed;
  if (chunks == 0 && !last) return absl::OkStatus();
  if (last && request_.direction == Direction::kDecrypt) {
    SM4D_RETURN_IF_ERROR(PlaintextBytesOfObject(input_bytes_).status());
  }
  ChunkRun run = {.direction = request_.direction,
                  .first_index = next_chunk_,
                  .input = last ? uncut_ : uncut_.Subcord(0, chunks * full),
                  .ends_object = last};
  uncut_.RemovePrefix(run.input.size());
  next_chunk_ += run.chunk_count();
  if (next_chunk_ > kMaxChunks) {
    return Error(Code::kResourceExhausted,
                 "an object holds less than 4 PiB; split the input");
  }
  if (last) phase_ = Phase::kAllCut;

  awaiting_buffer_ = true;
  const size_t bytes = run.buffer_bytes();
  resources_.buffers.Acquire(
      bytes, [self = shared_from_this(), run = std::move(run),
              &piece = pieces_.emplace_back()](
                 absl::StatusOr<BufferPool::Buffer> buffer) mutable {
        self->On([stream = self.get(), run = std::move(run), &piece,
                  buffer = std::move(buffer)]() mutable {
          stream->awaiting_buffer_ = false;
          stream->failure_.Update(buffer.status());
          if (buffer.ok()) {
            stream->RunPiece(std::move(run), *std::move(buffer), piece);
          }
        });
      });
  return absl::OkStatus();
}

void ObjectStream::RunPiece(ChunkRun run, BufferPool::Buffer buffer,
                            Piece& piece) {
  auto batch =
      std::make_shared<ChunkBatch>(key_, std::move(run), std::move(buffer));
  Submit(batch, request_.call.urgency.priority,
         [batch, &piece](const absl::Status& status) {
           piece = status.ok() ? batch->TakeOutput() : status;
         });
}

// `done` runs as an event, and so not at all once the stream has finished.
void ObjectStream::Submit(std::shared_ptr<Batch> batch, Priority priority,
                          Done done) {
  batch->urgency = {.priority = priority,
                    .deadline = request_.call.urgency.deadline,
                    .cancelled = [this] { return finished_.load(); }};
  resources_.batcher.Submit(std::move(batch), [self = shared_from_this(),
                                               done = std::move(done)](
                                                  absl::Status status) mutable {
    self->On([done = std::move(done), status = std::move(status)]() mutable {
      done(std::move(status));
    });
  });
}

// A failed piece fails the stream in its turn, so the first fault is reported.
void ObjectStream::SendReadyOutput() {
  if (sending_ || pieces_.empty()) return;
  Piece& piece = pieces_.front();
  if (!piece.has_value()) return;
  failure_ = piece->status();
  if (!failure_.ok()) return;
  sending_ = true;
  peer_.Send(**std::move(piece));
}

}  // namespace sm4d
