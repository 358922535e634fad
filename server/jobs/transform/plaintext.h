// The plaintext of a stored object, a piece at a time.

#ifndef SERVER_JOBS_TRANSFORM_PLAINTEXT_H_
#define SERVER_JOBS_TRANSFORM_PLAINTEXT_H_

#include <memory>
#include <string_view>

#include "common/format/key_material.h"
#include "server/jobs/transform/cipher_queue.h"
#include "server/stores/store.h"

namespace sm4d {

struct PlainPiece {
  // Lasts until the next round.
  Bytes bytes;
  bool is_last;
};

// The queue runs between Prepare and Begin, and between Queue and Take.
class PlaintextReader {
 public:
  virtual ~PlaintextReader() = default;

  // The memory that it needs from Prepare until its last piece, if it must be
  // held whole. Prepare gets that much as `whole`.
  virtual size_t whole_bytes() const { return 0; }
  virtual absl::Status Prepare(CipherQueue& /*queue*/, MutableBytes /*whole*/) {
    return absl::OkStatus();
  }
  virtual absl::Status Begin() { return absl::OkStatus(); }

  // No more than this is still to come.
  virtual uint64_t most_bytes() const = 0;
  // `bytes` is whole chunks. The piece has just so many or, if last, no more.
  virtual absl::Status Queue(CipherQueue& queue, size_t bytes) = 0;
  virtual absl::StatusOr<PlainPiece> Take() = 0;
};

// What these borrow outlives them.
std::unique_ptr<PlaintextReader> PlaintextAsStored(StoredObject& stored);
// `stored` has a size that a whole object has.
std::unique_ptr<PlaintextReader> PlaintextOfObject(StoredObject& stored,
                                                   const ObjectHeader& header,
                                                   KeyLease key,
                                                   std::string_view context);

}  // namespace sm4d

#endif  // SERVER_JOBS_TRANSFORM_PLAINTEXT_H_
