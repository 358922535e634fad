// ECB, and CBC and CFB decryption, in which no block waits for another.

#include <algorithm>
#include <cstring>

#include "cpu/modes/blocks.h"
#include "cpu/modes/modes.h"

namespace sm4 {

void CryptWholeBlocks(Cipher& cipher, Op op, Block& iv, Bytes in, uint8_t* out,
                      Block* scratch) {
  const Kernel& kernel = cipher.kernel();
  const Direction direction = op == Op::kEcbEncrypt || op == Op::kCfbDecrypt
                                  ? Direction::kEncrypt
                                  : Direction::kDecrypt;
  while (!in.empty()) {
    const size_t strides = std::min(in.size() / kStrideBytes, kMaxCryptStrides);
    const size_t size = strides > 0 ? strides * kStrideBytes : in.size();
    const uint8_t* source = in.data();
    Block* addend = nullptr;
    if (op == Op::kCbcDecrypt || op == Op::kCfbDecrypt) {
      // Each block meets the one before, which working in place overwrites.
      scratch[0] = iv;
      std::memmove(scratch + 1, source, size);
      iv = Read<Block>(source + size - 16);
      addend = op == Op::kCbcDecrypt ? scratch : scratch + 1;
      if (op == Op::kCfbDecrypt) source = BytesOf(scratch);
    }
    if (strides > 0) {
      kernel.crypt_strides(cipher.stride_key(direction), source, out, strides,
                           nullptr, BytesOf(addend));
    } else {
      kernel.crypt_blocks(cipher.round_keys(direction), source, out, size / 16);
      if (addend != nullptr) AddKeystream(addend, 1, {out, size}, out);
    }
    in = in.subspan(size);
    out += size;
  }
}

void RunBlockMode(Workspace& workspace, Job& job) {
  Cipher& cipher = workspace.CipherFor(*job.key);
  const size_t whole = job.input.size() / 16 * 16;
  Block iv = {};
  Block* scratch = nullptr;
  if (job.op == Op::kCbcDecrypt || job.op == Op::kCfbDecrypt) {
    iv = Read<Block>(job.iv.data());
    scratch = workspace.Blocks(ScratchBlocksFor(whole));
  }
  CryptWholeBlocks(cipher, job.op, iv, job.input.first(whole),
                   job.output.data(), scratch);
  if (whole == job.input.size()) return;
  const Block keystream = cipher.Encrypt(iv);
  AddKeystream(&keystream, 1, job.input.subspan(whole), &job.output[whole]);
}

}  // namespace sm4
