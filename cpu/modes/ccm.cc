// CCM (NIST SP 800-38C): a CBC-MAC of the plaintext, and CTR.

#include <algorithm>
#include <array>

#include "cpu/modes/blocks.h"
#include "cpu/modes/cbc_mac.h"
#include "cpu/modes/ctr_texts.h"

namespace sm4 {
namespace {

// The flags and the nonce, then `number` in the bytes that are left.
Block NonceBlock(const Job& job, uint8_t flags, uint64_t number) {
  Block block = BlockOf(number);
  block.bytes[0] = flags | (14 - job.iv.size());
  CopyShort(job.iv.data(), job.iv.size(), block.bytes + 1);
  return block;
}

// How many bytes state the length of the associated data.
size_t AadPrefixBytes(uint64_t size) {
  if (size == 0) return 0;
  if (size < 0xff00) return 2;
  return size >> 32 == 0 ? 6 : 10;
}

size_t AadBlocks(const Job& job) {
  return BlocksIn(AadPrefixBytes(job.aad.size()) + job.aad.size());
}

Block AadBlock(Bytes aad, size_t index) {
  const size_t prefix = AadPrefixBytes(aad.size());
  if (index > 0) return PaddedBlock(aad.subspan(16 * index - prefix), 0);
  Block block = BlockOf(__uint128_t{aad.size()} << (8 * (16 - prefix)));
  if (prefix > 2) {
    block.bytes[0] = 0xff;
    block.bytes[1] = prefix == 6 ? 0xfe : 0xff;
  }
  CopyShort(aad.data(), std::min(aad.size(), 16 - prefix),
            block.bytes + prefix);
  return block;
}

Block MacBlock(const Job& job, size_t index) {
  const Bytes plaintext = Seals(job.op) ? job.input : job.output;
  if (index == 0) {
    const uint8_t flags = (job.aad.empty() ? 0 : 0x40) | (job.tag_size - 2)
                                                             << 2;
    return NonceBlock(job, flags, plaintext.size());
  }
  if (index <= AadBlocks(job)) return AadBlock(job.aad, index - 1);
  return PaddedBlock(plaintext, index - 1 - AadBlocks(job));
}

// Runs CTR over the text of the Jobs that seal, or of those that open.
[[gnu::noinline]] void CryptTexts(Workspace& workspace, LaneJobs jobs,
                                  bool sealing) {
  CtrTexts texts(workspace);
  for (const Job* job : jobs) {
    if (Seals(job->op) != sealing) continue;
    texts.Add(*job->key, NonceBlock(*job, 0, 1), TextOf(*job),
              job->output.data());
  }
  texts.Run();
}

}  // namespace

void RunCcmLanes(Workspace& workspace, LaneJobs jobs) {
  workspace.NeedStack(sizeof(CtrTexts) + 4 * sizeof(Row));
  CryptTexts(workspace, jobs, /*sealing=*/false);

  CbcMacs macs_of(workspace, jobs);
  Row masks = {};
  std::array<size_t, kLanes> lengths;
  for (size_t lane = 0; lane < jobs.size(); ++lane) {
    const Job& job = *jobs[lane];
    masks.lanes[lane] = NonceBlock(job, 0, 0);
    lengths[lane] = 1 + AadBlocks(job) + BlocksIn(TextOf(job).size());
  }
  macs_of.Encrypt(masks);
  const Row macs =
      macs_of([&](size_t lane) { return lengths[lane]; },
              [&](size_t lane, size_t i) { return MacBlock(*jobs[lane], i); });

  CryptTexts(workspace, jobs, /*sealing=*/true);
  for (size_t lane = 0; lane < jobs.size(); ++lane) {
    SettleTag(macs.lanes[lane] ^ masks.lanes[lane], *jobs[lane]);
  }
}

}  // namespace sm4
