// A message in ECB, CBC, CFB or OFB, in parts.

#ifndef CPU_MODES_FEEDBACK_STREAM_H_
#define CPU_MODES_FEEDBACK_STREAM_H_

#include <cstddef>
#include <cstdint>

#include "cpu/modes/modes.h"

namespace sm4 {

class FeedbackStream {
 public:
  void Start(Op op, const Block& iv, size_t block_offset) {
    op_ = op;
    static_cast<Block&>(register_) = iv;
    used_ = block_offset;
  }

  // `scratch` is as for CryptWholeBlocks.
  void Update(Cipher& cipher, Bytes in, uint8_t* out, Block* scratch);

  const Block& next_iv() const { return register_; }
  size_t block_offset() const { return used_; }

 private:
  // Within one block, whose keystream the register holds.
  void CryptBytes(Bytes in, uint8_t* out);

  Op op_ = Op::kOfb;
  // In CFB, ciphertext has replaced the `used_` bytes of keystream.
  Secret<Block> register_ = {};
  size_t used_ = 0;
};

}  // namespace sm4

#endif  // CPU_MODES_FEEDBACK_STREAM_H_
