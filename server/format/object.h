// Objects, as Jobs. docs/formats.md defines the format.

#ifndef SERVER_FORMAT_OBJECT_H_
#define SERVER_FORMAT_OBJECT_H_

#include <absl/strings/cord.h>

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "common/format/layout.h"
#include "server/format/piece.h"
#include "server/format/record.h"

namespace sm4d {

using ChunkNonce = std::array<uint8_t, sm4::kGcmNonceBytes>;

using ObjectSalt = decltype(ObjectHeader::salt);

absl::Status DamagedHeaderError();

// What one object's chunks are sealed with.
struct ChunkKey {
  sm4::Key key;
  sm4::Secret<ChunkNonce> base_nonce;
};

// The work on an object's header: run batch(), then call Finish.
class HeaderWork {
 public:
  // For a new object, with a fresh data key.
  static absl::StatusOr<std::shared_ptr<HeaderWork>> Sealing(KeyLease key);
  static absl::StatusOr<std::shared_ptr<HeaderWork>> Sealing(
      KeyLease key, const ObjectSalt& salt);
  // `key` is the one that the header names.
  static std::shared_ptr<HeaderWork> Opening(const ObjectHeader& header,
                                             KeyLease key);

  const std::shared_ptr<RecordBatch>& batch() const { return batch_; }

  // Completes a new header, or checks an old one's commitment.
  absl::StatusOr<std::shared_ptr<const ChunkKey>> Finish(Bytes context);

  const ObjectHeader& header() const { return header_; }

 private:
  ObjectHeader header_ = {};
  // Empty when opening.
  SecretBytes new_data_key_;
  std::shared_ptr<RecordBatch> batch_;
};

// Neighbouring chunks of one object.
struct ChunkRun {
  size_t chunk_count() const;
  size_t output_bytes() const;
  // The output, and room to join each chunk that `input` holds in fragments.
  size_t buffer_bytes() const;

  Direction direction;
  uint64_t first_index;
  // Whole chunks and then, if `ends_object`, the short last one.
  absl::Cord input;
  bool ends_object;
};

constexpr size_t InputChunkBytes(Direction direction) {
  return direction == Direction::kEncrypt ? kChunkBytes : kSealedChunkBytes;
}

// It borrows `nonce`, which it sets, and takes its output from the start of
// `room`.
sm4::Job ChunkJob(const ChunkKey& key, Direction direction, uint64_t index,
                  Bytes input, ChunkNonce& nonce, MutableBytes& room);
// For the Jobs of neighbouring chunks, once they have run.
absl::Status CheckChunks(std::span<const sm4::Job> jobs, uint64_t first_index,
                         bool ends_object);

class ChunkBatch : public PieceBatch {
 public:
  // `buffer` has run.buffer_bytes().
  ChunkBatch(std::shared_ptr<const ChunkKey> key, ChunkRun run,
             BufferPool::Buffer buffer);

  absl::StatusOr<absl::Cord> TakeOutput() override;

 private:
  std::shared_ptr<const ChunkKey> key_;
  ChunkRun run_;
  BufferPool::Buffer buffer_;
  SecretVector<ChunkNonce> nonces_;
};

}  // namespace sm4d

#endif  // SERVER_FORMAT_OBJECT_H_
