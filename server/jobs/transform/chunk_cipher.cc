#include "server/jobs/transform/chunk_cipher.h"

#include <algorithm>

namespace sm4d {

absl::Status ChunkCipher::Queue(CipherQueue& queue, Bytes input,
                                bool ends_object, Bytes lead) {
  const ChunkRun run = {direction_, next_index_, input.size(), ends_object};
  SM4D_RETURN_IF_ERROR(CheckChunkRun(run));
  next_index_ += run.chunk_count();
  const MutableBytes room = queue.Allocate(lead.size() + run.output_bytes());
  output_ = room;
  std::ranges::copy(lead, room.begin());
  chunks_.Fill(key_, run, input, room.subspan(lead.size()));
  queue.Add(chunks_.jobs());
  return absl::OkStatus();
}

absl::StatusOr<Bytes> ChunkCipher::Take() {
  SM4D_RETURN_IF_ERROR(CheckChunks(chunks_));
  return output_;
}

}  // namespace sm4d
