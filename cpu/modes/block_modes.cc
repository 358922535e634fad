// ECB, and CBC decryption.

#include <algorithm>
#include <cstring>

#include "cpu/modes/blocks.h"
#include "cpu/modes/modes.h"

namespace sm4 {

void RunBlockMode(Workspace& workspace, Job& job) {
  const Kernel& kernel = workspace.kernel();
  Cipher& cipher = workspace.CipherFor(*job.key);
  const Direction direction =
      job.op == Op::kEcbEncrypt ? Direction::kEncrypt : Direction::kDecrypt;

  // For CBC, the ciphertext one block back. It is a copy, since working in
  // place overwrites the original.
  Block* previous = nullptr;
  if (job.op == Op::kCbcDecrypt) {
    previous = workspace.Blocks(
        1 + std::min(job.input.size() / 16, kMaxCryptStrides * kStrideBlocks));
    previous[0] = Read<Block>(job.iv.data());
  }

  for (size_t at = 0; at < job.input.size();) {
    const size_t left = job.input.size() - at;
    const size_t strides = std::min(left / kStrideBytes, kMaxCryptStrides);
    const size_t size = strides > 0 ? strides * kStrideBytes : left;
    const uint8_t* in = job.input.data() + at;
    uint8_t* out = job.output.data() + at;
    if (previous != nullptr) std::memmove(previous + 1, in, size);
    if (strides > 0) {
      kernel.crypt_strides(cipher.stride_key(direction), in, out, strides,
                           nullptr, BytesOf(previous));
    } else {
      kernel.crypt_blocks(cipher.round_keys(direction), in, out, size / 16);
      if (previous != nullptr) AddKeystream(previous, 1, {out, size}, out);
    }
    if (previous != nullptr) previous[0] = previous[size / 16];
    at += size;
  }
}

}  // namespace sm4
