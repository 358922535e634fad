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
    previous =
        workspace.Blocks(1 + std::min(job.input.size() / 16, kStrideBlocks));
    previous[0] = Read<Block>(job.iv.data());
  }

  for (size_t at = 0; at < job.input.size(); at += kStrideBytes) {
    const size_t size = std::min(job.input.size() - at, kStrideBytes);
    const uint8_t* in = job.input.data() + at;
    uint8_t* out = job.output.data() + at;
    if (previous != nullptr) {
      if (at > 0) previous[0] = previous[kStrideBlocks];
      std::memmove(previous + 1, in, size);
    }
    if (size == kStrideBytes) {
      kernel.crypt_stride(cipher.stride_key(direction), in, out, nullptr,
                          BytesOf(previous));
    } else {
      kernel.crypt_blocks(cipher.round_keys(direction), in, out, size / 16);
      if (previous != nullptr) AddKeystream(previous, 1, {out, size}, out);
    }
  }
}

}  // namespace sm4
