#include "server/services/object_stream.h"

#include <algorithm>
#include <utility>

namespace sm4d {

ObjectStream::ObjectStream(Call call, ObjectRequest request,
                           const StreamResources& resources, StreamPeer& peer)
    : Stream(std::move(call), resources, peer), request_(std::move(request)) {}

absl::Status ObjectStream::Cut() {
  if (key_ == nullptr) SM4D_RETURN_IF_ERROR(CutHeader());
  return key_ == nullptr ? absl::OkStatus() : CutChunks();
}

bool ObjectStream::WantsInput() {
  return uncut().size() < InputChunkBytes(request_.direction) &&
         PieceBytesAllowed() > 0;
}

absl::Status ObjectStream::CutHeader() {
  const KeyAccess keys = resources().keys.AccessFor(call());
  const sm4::Backend& backend = resources().batcher.backend();
  const Bytes context = AsBytes(request_.context);
  if (request_.direction == Direction::kEncrypt) {
    SM4D_ASSIGN_OR_RETURN(const auto key,
                          keys.LeaseToEncrypt(request_.key_name));
    SM4D_ASSIGN_OR_RETURN(NewObject object,
                          SealHeader({backend, key}, context));
    AddOutput(absl::Cord(std::string(AsText(object.header.bytes()))));
    key_ = std::make_shared<ChunkKey>(std::move(object.key));
  } else if (uncut().size() >= kObjectHeaderBytes || input_ended()) {
    const std::string start(uncut().Subcord(0, kObjectHeaderBytes));
    SM4D_ASSIGN_OR_RETURN(const ObjectHeader header,
                          ObjectHeader::Parse(AsBytes(start)));
    uncut().RemovePrefix(kObjectHeaderBytes);
    SM4D_ASSIGN_OR_RETURN(const auto key, keys.LeaseToDecrypt(header.key_id()));
    SM4D_ASSIGN_OR_RETURN(ChunkKey chunk_key,
                          OpenHeader({backend, key}, header, context));
    key_ = std::make_shared<ChunkKey>(std::move(chunk_key));
  }
  return absl::OkStatus();
}

// A full chunk is never the last, so none need be held back.
absl::Status ObjectStream::CutChunks() {
  const size_t allowed = PieceBytesAllowed() / kChunkBytes;
  const size_t full = InputChunkBytes(request_.direction);
  const size_t chunks = std::min(uncut().size() / full, allowed);
  const bool last = input_ended() && chunks < allowed;
  if (chunks == 0 && !last) return absl::OkStatus();
  const ChunkRun run = {.direction = request_.direction,
                        .first_index = next_chunk_,
                        .input_bytes = last ? uncut().size() : chunks * full,
                        .ends_object = last};
  SM4D_RETURN_IF_ERROR(CheckChunkRun(run));
  auto piece = std::make_shared<ChunkPiece>(
      key_, run, uncut().Subcord(0, run.input_bytes));
  uncut().RemovePrefix(run.input_bytes);
  next_chunk_ += run.chunk_count();
  if (last) EndOutput();
  StartPiece(resources().buffers, std::move(piece));
  return absl::OkStatus();
}

}  // namespace sm4d
