// XTS with ciphertext stealing, by IEEE 1619 and by GB/T 17964-2021.

#include <algorithm>

#include "cpu/modes/blocks.h"
#include "cpu/modes/modes.h"

namespace sm4 {
namespace {

// What Kernel::make_tweaks may write, from anywhere in the strides of a call.
constexpr size_t kTweakBlocks = (kMaxCryptStrides + 1) * kStrideBlocks + 8;

// How many of the first Jobs are short, alike, and fill whole strides by lying
// end to end, as a disk's small sectors do. It may be none.
size_t CountAdjacent(LaneJobs jobs) {
  const Job& first = *jobs[0];
  const size_t size = first.input.size();
  if (size >= kStrideBytes || kStrideBytes % size != 0) return 0;
  const size_t most =
      std::min(jobs.size(), kMaxCryptStrides * kStrideBytes / size);
  size_t count = 1;
  for (; count < most; ++count) {
    const Job& last = *jobs[count - 1];
    const Job& job = *jobs[count];
    if (job.op != first.op || job.key != first.key ||
        job.input.size() != size ||
        job.input.data() != last.input.data() + size ||
        job.output.data() != last.output.data() + size) {
      break;
    }
  }
  return count - count % (kStrideBytes / size);
}

// For data units with the key and operation of one Job.
class UnitCipher {
 public:
  UnitCipher(Workspace& workspace, const Job& job)
      : kernel_(workspace.kernel()),
        cipher_(workspace.CipherFor(*job.key)),
        standard_(job.op == Op::kXtsGbEncrypt || job.op == Op::kXtsGbDecrypt
                      ? XtsStandard::kGb
                      : XtsStandard::kIeee),
        direction_(job.op == Op::kXtsGbEncrypt || job.op == Op::kXtsIeeeEncrypt
                       ? Direction::kEncrypt
                       : Direction::kDecrypt),
        tweaks_(workspace.Blocks(kTweakBlocks)) {}

  void Crypt(Block tweak, Bytes in, uint8_t* out) {
    // Stealing needs the last whole block together with the short one.
    const size_t spare = in.size() % 16;
    size_t blocks = in.size() / 16 - (spare != 0 ? 1 : 0);
    const uint8_t* next = in.data();
    while (blocks >= kStrideBlocks) {
      const size_t strides = std::min(blocks / kStrideBlocks, kMaxCryptStrides);
      for (size_t i = 0; i < strides; ++i) {
        kernel_.make_tweaks(standard_, tweak, tweaks_ + i * kStrideBlocks);
        tweak = tweaks_[(i + 1) * kStrideBlocks];
      }
      kernel_.crypt_strides(cipher_.stride_key(direction_), next, out, strides,
                            BytesOf(tweaks_), BytesOf(tweaks_));
      blocks -= strides * kStrideBlocks;
      next += strides * kStrideBytes;
      out += strides * kStrideBytes;
    }
    if (blocks == 0 && spare == 0) return;
    kernel_.make_tweaks(standard_, tweak, tweaks_);
    CryptLoose(tweaks_, next, out, blocks);
    if (spare != 0) {
      Steal(tweaks_ + blocks, next + 16 * blocks, out + 16 * blocks, spare);
    }
  }

  // The units that CountAdjacent found, starting with that of `first`.
  void CryptAdjacent(std::span<const Block> tweaks, const Job& first) {
    const size_t size = first.input.size();
    for (size_t i = 0; i < tweaks.size(); ++i) {
      kernel_.make_tweaks(standard_, tweaks[i], tweaks_ + i * size / 16);
    }
    kernel_.crypt_strides(cipher_.stride_key(direction_), first.input.data(),
                          first.output.data(),
                          tweaks.size() * size / kStrideBytes, BytesOf(tweaks_),
                          BytesOf(tweaks_));
  }

 private:
  void CryptLoose(const Block* tweaks, const uint8_t* in, uint8_t* out,
                  size_t blocks) {
    AddKeystream(tweaks, 1, {in, 16 * blocks}, out);
    kernel_.crypt_blocks(cipher_.round_keys(direction_), out, out, blocks);
    AddKeystream(tweaks, 1, {out, 16 * blocks}, out);
  }

  // One whole block and `spare` bytes. Decryption takes the two tweaks in the
  // other order.
  void Steal(const Block* tweaks, const uint8_t* in, uint8_t* out,
             size_t spare) {
    const size_t first = direction_ == Direction::kEncrypt ? 0 : 1;
    Block whole;
    CryptLoose(&tweaks[first], in, whole.bytes, 1);
    Block joined = whole;
    CopyShort(in + 16, spare, joined.bytes);
    CopyShort(whole.bytes, spare, out + 16);
    CryptLoose(&tweaks[1 - first], joined.bytes, out, 1);
  }

  const Kernel& kernel_;
  Cipher& cipher_;
  XtsStandard standard_;
  Direction direction_;
  Block* tweaks_;
};

}  // namespace

void RunXts(Workspace& workspace, LaneJobs jobs) {
  Row tweaks;
  for (size_t i = 0; i < jobs.size(); ++i) {
    tweaks.lanes[i] = Read<Block>(jobs[i]->iv.data());
  }
  Cipher& tweak_cipher = workspace.second_cipher();
  tweak_cipher.Use(*jobs[0]->tweak_key);
  workspace.kernel().crypt_blocks(tweak_cipher.round_keys(Direction::kEncrypt),
                                  BytesOf(tweaks.lanes), BytesOf(tweaks.lanes),
                                  jobs.size());
  for (size_t i = 0; i < jobs.size();) {
    const Job& job = *jobs[i];
    UnitCipher cipher(workspace, job);
    if (const size_t count = CountAdjacent(jobs.subspan(i)); count > 0) {
      cipher.CryptAdjacent({&tweaks.lanes[i], count}, job);
      i += count;
    } else {
      cipher.Crypt(tweaks.lanes[i++], job.input, job.output.data());
    }
  }
}

}  // namespace sm4
