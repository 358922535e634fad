#include "server/jobs/transform/chunk_cipher.h"

#include <algorithm>

namespace sm4d {

void ChunkCipher::Queue(CipherQueue& queue, Bytes input, bool ends_object,
                        Bytes lead) {
  const size_t full = InputChunkBytes(direction_);
  first_index_ += jobs_.size();
  ends_object_ = ends_object;
  jobs_.resize(input.size() / full + (ends_object ? 1 : 0));
  const size_t tags = jobs_.size() * sm4::kTagBytes;
  MutableBytes room = queue.Allocate(
      lead.size() + (direction_ == Direction::kEncrypt ? input.size() + tags
                                                       : input.size() - tags));
  output_ = room;
  std::ranges::copy(lead, room.begin());
  room = room.subspan(lead.size());
  auto* nonces = reinterpret_cast<ChunkNonce*>(
      queue.Allocate(jobs_.size() * sizeof(ChunkNonce)).data());
  for (size_t i = 0; i < jobs_.size(); ++i) {
    const Bytes chunk = input.first(std::min(full, input.size()));
    input = input.subspan(chunk.size());
    jobs_[i] =
        ChunkJob(*key_, direction_, first_index_ + i, chunk, nonces[i], room);
  }
  queue.Add(jobs_);
}

absl::StatusOr<Bytes> ChunkCipher::Take() {
  SM4D_RETURN_IF_ERROR(CheckChunks(jobs_, first_index_, ends_object_));
  return output_;
}

}  // namespace sm4d
