// Cuts an input into runs of an object's chunks.

#ifndef CLIENT_CPP_CHUNK_READER_H_
#define CLIENT_CPP_CHUNK_READER_H_

#include <cstdint>

#include "client/cpp/streams.h"
#include "common/format/chunks.h"
#include "common/format/layout.h"

namespace sm4d {

// Of plaintext. Past the end it stands for what exists.
struct ByteRange {
  uint64_t offset = 0;
  uint64_t length = UINT64_MAX;
};

absl::StatusOr<ObjectHeader> ReadObjectHeader(Source& source);

// Gives the chunks that hold a range. If the range reaches the object's end,
// the last chunk is among them, since that proves the end.
class ChunkReader {
 public:
  struct Piece {
    ChunkRun run;
    Bytes input;
  };

  // The size of a buffer for so many chunks at a time.
  static constexpr size_t BufferBytes(size_t chunks) {
    return chunks * kSealedChunkBytes + kLookaheadBytes;
  }

  // The place in an object beyond which nothing is read for `range`.
  static uint64_t EndOfInput(ByteRange range);

  // `source` stands at chunk `index`, which is not past the range's first.
  ChunkReader(Source& source, Direction direction, ByteRange range = {},
              uint64_t index = 0);

  Source& source() const { return source_; }
  Direction direction() const { return direction_; }
  bool is_done() const { return is_done_; }

  // Reads into `buffer`. Unless it is to `fill` that, it returns as soon as it
  // has a chunk. Not to be called once it is done, or has failed.
  absl::StatusOr<Piece> Next(MutableBytes buffer, bool fill);

  // Writes what the range takes of a run's output. This may be called while
  // another thread is in Next.
  absl::Status WriteInRange(const ChunkRun& run, const absl::Cord& output,
                            Sink& sink) const;

 private:
  // One byte more than an empty chunk.
  static constexpr size_t kLookaheadBytes = sm4::kTagBytes + 1;

  absl::StatusOr<Piece> Last(Bytes rest) const;

  Source& source_;
  const Direction direction_;
  const uint64_t begin_;
  const uint64_t end_;
  uint64_t index_;
  // The start of chunk `index_`, if that has been read.
  SecretBytes carried_;
  bool is_done_ = false;
};

}  // namespace sm4d

#endif  // CLIENT_CPP_CHUNK_READER_H_
