// One message at a time, in parts.

#ifndef SM4_STREAM_H_
#define SM4_STREAM_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "sm4/backend.h"
#include "sm4/job.h"

namespace sm4 {

// For CTR, GCM, CFB and OFB, split anywhere, and for CBC and ECB, split between
// blocks. The parts give what one Job would. It keeps the key's set-up from one
// message to the next, and is wiped when destroyed.
//
// Opening GCM in parts gives plaintext that is NOT AUTHENTIC until Verify says
// so. Act on none of it before then, and where the message fits in memory use a
// Job, which releases nothing under a bad tag.
//
// Errors: a call that is refused changes nothing.
// Threads: one at a time. A copy carries on by itself from the same point.
// Timing: as for Run.
class Stream {
 public:
  // `backend` must be supported.
  explicit Stream(const Backend& backend = BestBackend());
  Stream(const Stream& other);
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  // Drops any message in progress.
  void SetKey(std::span<const uint8_t, kKeyBytes> key);

  // Begins a message. `iv` is as for a Job, and so for CTR is `offset`. For CFB
  // and OFB, next_iv() and block_offset() of another Stream carry on from it.
  [[nodiscard]] Result Start(Op op, std::span<const uint8_t> iv,
                             uint64_t offset = 0);

  // GCM's associated data, all of which comes before any text.
  [[nodiscard]] Result Authenticate(std::span<const uint8_t> aad);

  // `output` is as long as `input`, and starts at the same address or does not
  // overlap it. For GCM neither holds the tag.
  [[nodiscard]] Result Update(std::span<const uint8_t> input,
                              std::span<uint8_t> output);

  // Each ends a GCM message. Finish writes the tag, and Verify compares its
  // first 12 to 16 bytes with `tag`.
  [[nodiscard]] Result Finish(std::span<uint8_t, kTagBytes> tag);
  [[nodiscard]] Result Verify(std::span<const uint8_t> tag);

  // For CTR, the counter of the first block that no text has reached. For CBC,
  // CFB and OFB, the feedback register, which may hold keystream.
  std::array<uint8_t, kBlockBytes> next_iv() const;
  // How many bytes of the current block have been used, from 0 to 15.
  size_t block_offset() const;

 private:
  class State;

  std::unique_ptr<State> state_;
};

}  // namespace sm4

#endif  // SM4_STREAM_H_
