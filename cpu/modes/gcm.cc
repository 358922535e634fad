// GCM, one message at a time.

#include "cpu/modes/blocks.h"
#include "cpu/modes/gcm_blocks.h"
#include "cpu/modes/modes.h"

namespace sm4 {
namespace {

// GHASH over pieces, each padded to whole blocks. It gathers short pieces, so
// that all of a short message shares one reduction.
class Hasher {
 public:
  // `key` has a power for each block of all the pieces, or all its powers.
  // NOLINTNEXTLINE(*-member-init): gathered_ is written before it is read.
  Hasher(const Kernel& kernel, const HashKey& key)
      : kernel_(kernel), key_(key) {}

  // At most twice before Finish.
  void Add(Bytes piece) {
    size_t next = 0;
    if (piece.size() > 16 * kShortBlocks) {
      next = piece.size() / 16;
      kernel_.hash_blocks(key_, piece.data(), next, Flush());
    }
    for (; 16 * next < piece.size(); ++next) {
      gathered_[count_++] = PaddedBlock(piece, next);
    }
  }

  // The hash so far, which the caller may extend.
  Block& Flush() {
    if (count_ > 0) {
      kernel_.hash_blocks(key_, BytesOf(gathered_), count_, hash_);
    }
    count_ = 0;
    return hash_;
  }

  Block Finish(uint64_t aad_bytes, uint64_t text_bytes) {
    gathered_[count_++] = LengthsBlock(aad_bytes, text_bytes);
    return Flush();
  }

 private:
  static constexpr size_t kShortBlocks = 8;

  const Kernel& kernel_;
  const HashKey& key_;
  size_t count_ = 0;
  Block hash_ = {};
  Block gathered_[2 * kShortBlocks + 1];
};

Cipher& CipherFor(Workspace& workspace, const Job& job) {
  Cipher& cipher = workspace.CipherFor(*job.key);
  if (!Derives(job.op)) return cipher;
  // The CMAC of one whole block is one encryption.
  const Block subkey = cipher.Encrypt(Read<Block>(job.derivation.data()) ^
                                      NextCmacSubkey(cipher.encrypted_zero()));
  workspace.second_cipher().UseBytes(subkey.bytes);
  return workspace.second_cipher();
}

}  // namespace

Block TagCounter(Cipher& cipher, Bytes iv) {
  if (iv.size() == kGcmNonceBytes) return NonceCounter(iv.data());
  Hasher hasher(cipher.kernel(), cipher.hash_key(BlocksIn(iv.size()) + 1));
  hasher.Add(iv);
  return hasher.Finish(0, iv.size());
}

void RunGcm(Workspace& workspace, Job& job) {
  Cipher& cipher = CipherFor(workspace, job);
  const Bytes text = TextOf(job);
  const size_t strides = text.size() / kStrideBytes;
  const Bytes tail = text.subspan(strides * kStrideBytes);
  uint8_t* tail_out = job.output.data() + strides * kStrideBytes;

  // The tag's mask, the tail's keystream and H all share one pass. Once H is
  // known, that can be among the strides.
  const Block tag_counter = TagCounter(cipher, job.iv);
  const size_t tail_blocks = BlocksIn(tail.size());
  Block* loose = workspace.Blocks(tail_blocks + 2);
  loose[0] = tag_counter;
  for (size_t i = 1; i <= tail_blocks; ++i) {
    loose[i] = AdvanceCounter(tag_counter, strides * kStrideBlocks + i);
  }
  const bool with_strides = strides > 0 && cipher.knows_encrypted_zero();
  if (!with_strides) cipher.EncryptAlongWithZero(loose, tail_blocks + 1);

  const HashKey& hash_key =
      cipher.hash_key(BlocksIn(job.aad.size()) + BlocksIn(text.size()) + 1);
  Hasher hasher(cipher.kernel(), hash_key);
  hasher.Add(job.aad);
  const bool seals = Seals(job.op);
  if (strides > 0) {
    cipher.kernel().gcm_strides(
        cipher.stride_key(Direction::kEncrypt), AdvanceCounter(tag_counter, 1),
        text.data(), job.output.data(), strides,
        seals ? Hashed::kOutput : Hashed::kInput, hash_key, hasher.Flush(),
        {&cipher.round_keys(Direction::kEncrypt), loose,
         with_strides ? tail_blocks + 1 : 0});
  }
  if (!seals) hasher.Add(tail);
  AddKeystream(loose + 1, 1, tail, tail_out);
  if (seals) hasher.Add({tail_out, tail.size()});
  SettleTag(hasher.Finish(job.aad.size(), text.size()) ^ loose[0], job);
}

}  // namespace sm4
