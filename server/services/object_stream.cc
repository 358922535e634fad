#include "server/services/object_stream.h"

#include <algorithm>
#include <utility>

namespace sm4d {

ObjectStream::ObjectStream(Call call, ObjectRequest request,
                           const StreamResources& resources, StreamPeer& peer,
                           StreamSlots::Slot slot)
    : Stream(std::move(call), resources, peer, std::move(slot)),
      request_(std::move(request)) {}

absl::Status ObjectStream::Cut() {
  if (phase_ == Phase::kNeedsHeader) return StartHeader();
  return phase_ == Phase::kBody ? CutChunks() : absl::OkStatus();
}

bool ObjectStream::WantsInput() {
  return uncut().size() < InputChunkBytes(request_.direction) &&
         PieceBytesAllowed() > 0;
}

absl::Status ObjectStream::StartHeader() {
  const KeyAccess keys = resources().keys.AccessFor(call());
  std::shared_ptr<HeaderWork> work;
  if (request_.direction == Direction::kEncrypt) {
    SM4D_ASSIGN_OR_RETURN(KeyLease key, keys.LeaseToEncrypt(request_.key_name));
    SM4D_ASSIGN_OR_RETURN(work, HeaderWork::Sealing(std::move(key)));
  } else {
    if (uncut().size() < kObjectHeaderBytes && !input_ended()) {
      return absl::OkStatus();
    }
    const std::string start(uncut().Subcord(0, kObjectHeaderBytes));
    SM4D_ASSIGN_OR_RETURN(const ObjectHeader header,
                          ObjectHeader::Parse(AsBytes(start)));
    uncut().RemovePrefix(kObjectHeaderBytes);
    SM4D_ASSIGN_OR_RETURN(KeyLease key, keys.LeaseToDecrypt(header.key_id()));
    work = HeaderWork::Opening(header, std::move(key));
  }
  phase_ = Phase::kHeaderRunning;
  Submit(work->batch(), Priority::kInteractive,
         [this, work](const absl::Status& status) {
           FailIfError(status.ok() ? FinishHeader(*work) : status);
         });
  return absl::OkStatus();
}

absl::Status ObjectStream::FinishHeader(HeaderWork& work) {
  SM4D_ASSIGN_OR_RETURN(key_, work.Finish(AsBytes(request_.context)));
  if (request_.direction == Direction::kEncrypt) {
    AddOutput(absl::Cord(std::string(AsText(work.header().bytes()))));
  }
  phase_ = Phase::kBody;
  return absl::OkStatus();
}

// A full chunk is never the last, so none need be held back.
absl::Status ObjectStream::CutChunks() {
  const size_t allowed = PieceBytesAllowed() / kChunkBytes;
  const size_t full = InputChunkBytes(request_.direction);
  const size_t chunks = std::min(uncut().size() / full, allowed);
  const bool last = input_ended() && chunks < allowed;
  if (chunks == 0 && !last) return absl::OkStatus();
  if (last && request_.direction == Direction::kDecrypt) {
    SM4D_RETURN_IF_ERROR(PlaintextBytesOfObject(input_bytes()).status());
  }
  ChunkRun run = {.direction = request_.direction,
                  .first_index = next_chunk_,
                  .input = last ? uncut() : uncut().Subcord(0, chunks * full),
                  .ends_object = last};
  uncut().RemovePrefix(run.input.size());
  next_chunk_ += run.chunk_count();
  if (next_chunk_ > kMaxChunks) {
    return Error(Code::kResourceExhausted,
                 "an object holds less than 4 PiB; split the input");
  }
  if (last) EndOutput();

  const size_t bytes = run.buffer_bytes();
  StartPiece(
      resources().buffers, bytes,
      [key = key_, run = std::move(run)](BufferPool::Buffer buffer) mutable {
        return std::make_shared<ChunkBatch>(key, std::move(run),
                                            std::move(buffer));
      });
  return absl::OkStatus();
}

}  // namespace sm4d
