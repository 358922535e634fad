// Messages in the standard modes, as Batches: many small ones, or a piece of a
// large one.

#ifndef SERVER_SERVICES_RAW_BATCHES_H_
#define SERVER_SERVICES_RAW_BATCHES_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/format/raw_cipher.h"
#include "common/format/record.h"
#include "server/services/piece.h"

namespace sm4d {

struct RawItem {
  // An item whose status is not OK is passed over, and keeps that status. Any
  // other has passed its cipher's checks.
  absl::Status status;
  RawCipher cipher;
  // Without its encoding or an IV in front.
  Bytes input;
  // What `input` or the IV lies in, if the request does not hold it.
  std::string owned;
  // As the CiphertextDecoder gives it.
  size_t line_bytes = 0;
};

// What the items borrow must outlive the Batch's run.
class RawBatch : public Batch {
 public:
  explicit RawBatch(std::vector<RawItem> items);

  size_t buffer_bytes() const { return output_bytes_; }
  // Without a buffer, the output is on the heap.
  void Fill(std::optional<BufferPool::Buffer> buffer);
  // Once the Jobs have run.
  BatchResults TakeResult();

 private:
  std::vector<RawItem> items_;
  size_t output_bytes_ = 0;
  std::optional<BufferPool::Buffer> buffer_;
  SecretBytes heap_;
};

// A cipher that has its own copy of what a RawCipher borrows.
struct RawParameters {
  explicit RawParameters(RawCipher borrowing);

  RawCipher Borrowed() const;

  // Its `iv` and `aad` are empty.
  RawCipher cipher;
  std::string iv;
  std::string aad;

  // The rest is for one piece of a message.
  bool is_early = false;
  // As the CiphertextDecoder gives it, for the first piece.
  size_t line_bytes = 0;
  // Unless null, it gets the IV of the next piece.
  std::shared_ptr<std::string> next_iv;
};

// Neighbouring bytes of one message, which have passed the cipher's checks.
class RawPiece : public Piece {
 public:
  // `parameters` are as for a message of just these bytes. `until_filled` is
  // kept until the input has moved into the buffer.
  RawPiece(RawParameters parameters, const absl::Cord& input,
           std::shared_ptr<void> until_filled = nullptr);

 private:
  void MakeJobs(Reader input, MutableBytes output) override;
  absl::StatusOr<size_t> Finish(MutableBytes output) override;

  const RawParameters parameters_;
  const RawCipher cipher_;
  const size_t input_bytes_;
  std::shared_ptr<void> until_filled_;
};

}  // namespace sm4d

#endif  // SERVER_SERVICES_RAW_BATCHES_H_
