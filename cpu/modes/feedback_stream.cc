#include "cpu/modes/feedback_stream.h"

#include <algorithm>

namespace sm4 {

void FeedbackStream::Update(Cipher& cipher, Bytes in, uint8_t* out,
                            Block* scratch) {
  const size_t head = std::min(in.size(), (16 - used_) % 16);
  CryptBytes(in.first(head), out);
  in = in.subspan(head);
  out += head;

  const size_t whole = in.size() / 16 * 16;
  if (op_ != Op::kCbcEncrypt && op_ != Op::kCfbEncrypt && op_ != Op::kOfb) {
    CryptWholeBlocks(cipher, op_, register_, in.first(whole), out, scratch);
  } else if (whole > 0) {
    cipher.kernel().chain_blocks(cipher.round_keys(Direction::kEncrypt),
                                 FeedbackOf(op_), register_, in.data(), out,
                                 whole / 16);
  }

  if (whole == in.size()) return;
  static_cast<Block&>(register_) = cipher.Encrypt(register_);
  CryptBytes(in.subspan(whole), out + whole);
}

void FeedbackStream::CryptBytes(Bytes in, uint8_t* out) {
  for (const uint8_t before : in) {
    const uint8_t after = before ^ register_.bytes[used_];
    if (op_ == Op::kCfbEncrypt) register_.bytes[used_] = after;
    if (op_ == Op::kCfbDecrypt) register_.bytes[used_] = before;
    *out++ = after;
    used_ = (used_ + 1) % 16;
  }
}

}  // namespace sm4
