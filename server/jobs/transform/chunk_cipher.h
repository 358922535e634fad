// Seals or opens the chunks of one object, in order, on a queue.

#ifndef SERVER_JOBS_TRANSFORM_CHUNK_CIPHER_H_
#define SERVER_JOBS_TRANSFORM_CHUNK_CIPHER_H_

#include "common/format/object.h"
#include "server/jobs/transform/cipher_queue.h"

namespace sm4d {

class ChunkCipher {
 public:
  ChunkCipher(Direction direction, ChunkKey key)
      : direction_(direction), key_(std::move(key)) {}

  // `input` is whole chunks and then, if `ends_object`, the short last one. The
  // output starts with a copy of `lead`.
  absl::Status Queue(CipherQueue& queue, Bytes input, bool ends_object,
                     Bytes lead = {});
  // Once the queue has run. If any chunk failed, nothing is released.
  absl::StatusOr<Bytes> Take();

 private:
  const Direction direction_;
  const ChunkKey key_;
  uint64_t next_index_ = 0;
  ChunkJobs chunks_;
  Bytes output_;
};

}  // namespace sm4d

#endif  // SERVER_JOBS_TRANSFORM_CHUNK_CIPHER_H_
