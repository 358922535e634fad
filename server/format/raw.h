// Messages in the standard modes, as Jobs: many small ones, or a piece of a
// large one.

#ifndef SERVER_FORMAT_RAW_H_
#define SERVER_FORMAT_RAW_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/format/batch_results.h"
#include "server/format/raw_cipher.h"

namespace sm4d {

struct RawItem {
  // An item whose status is not OK is passed over, and keeps that status. Any
  // other has passed its cipher's checks.
  absl::Status status;
  RawCipher cipher;
  Bytes input;
};

// What the items borrow must outlive the Batch's run.
class RawBatch : public Batch {
 public:
  static size_t BufferBytes(std::span<const RawItem> items);

  // `buffer` has BufferBytes(items). Without one, the output is on the heap.
  RawBatch(std::vector<RawItem> items,
           std::optional<BufferPool::Buffer> buffer);

  // Once the Jobs have run.
  BatchResults TakeResults();

 private:
  std::vector<RawItem> items_;
  std::optional<BufferPool::Buffer> buffer_;
  SecretBytes heap_;
};

// Neighbouring bytes of one message, which have passed the cipher's checks.
struct RawRun {
  // The output, and room to join `input` if the mode needs it in one place.
  size_t buffer_bytes() const;

  // As for a message of just these bytes, with `iv` and `aad` left to the
  // fields below.
  RawCipher cipher;
  std::string iv;
  std::string aad;
  absl::Cord input;
};

class RawPiece : public PieceBatch {
 public:
  // `buffer` has run.buffer_bytes().
  RawPiece(RawRun run, BufferPool::Buffer buffer);

  absl::StatusOr<absl::Cord> TakeOutput() override;

 private:
  RawRun run_;
  BufferPool::Buffer buffer_;
};

}  // namespace sm4d

#endif  // SERVER_FORMAT_RAW_H_
