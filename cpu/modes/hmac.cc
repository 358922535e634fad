// HMAC-SM3 (RFC 2104), with one message in each lane.

#include <algorithm>

#include "cpu/modes/modes.h"
#include "cpu/wipe_stack.h"
#include "sm4/backend.h"

namespace sm4 {
namespace {

constexpr size_t kSm3BlockBytes = 64;
constexpr HmacKey::State kSm3Start = {
    0x73, 0x80, 0x16, 0x6f, 0x49, 0x14, 0xb2, 0xb9, 0x17, 0x24, 0x42,
    0xd7, 0xda, 0x8a, 0x06, 0x00, 0xa9, 0x6f, 0x30, 0xbc, 0x16, 0x31,
    0x38, 0xaa, 0xe3, 0x8d, 0xee, 0x4d, 0xb0, 0xfb, 0x0e, 0x4e};
// The kernel's expanded message, at the widest.
constexpr size_t kExpansionBytes = 68 * 64 + 1024;

struct Sm3Lanes {
  void SetState(size_t lane, const HmacKey::State& to) {
    for (size_t i = 0; i < 2; ++i) {
      state[i].lanes[lane] = Read<Block>(&to[16 * i]);
    }
  }

  HmacKey::State StateOf(size_t lane) const {
    HmacKey::State bytes;
    for (size_t i = 0; i < 2; ++i) Write(state[i].lanes[lane], &bytes[16 * i]);
    return bytes;
  }

  // Block `index` of `text` and its padding. `before` bytes have been hashed.
  void SetBlock(size_t lane, Bytes text, size_t index, size_t before) {
    for (size_t i = 0; i < 4; ++i) {
      const size_t at = kSm3BlockBytes * index + 16 * i;
      Block& part = block[i].lanes[lane];
      part = at < text.size() ? PaddedBlock(text, at / 16) : Block{};
      if (text.size() - at < 16) part.bytes[text.size() - at] = 0x80;
    }
    if (index + 1 == BlocksOf(text)) {
      Write(__builtin_bswap64(8 * (before + text.size())),
            &block[3].lanes[lane].bytes[8]);
    }
  }

  static size_t BlocksOf(Bytes text) {
    return (text.size() + 8) / kSm3BlockBytes + 1;
  }

  Row block[4];
  Row state[2];
};

[[gnu::noinline]] void MakeStates(const Kernel& kernel, Bytes key,
                                  HmacKey::State& inner,
                                  HmacKey::State& outer) {
  Sm3Lanes lanes = {};
  std::array<uint8_t, kSm3BlockBytes> padded = {};
  if (key.size() > padded.size()) {
    lanes.SetState(0, kSm3Start);
    for (size_t i = 0; i < Sm3Lanes::BlocksOf(key); ++i) {
      lanes.SetBlock(0, key, i, 0);
      kernel.compress_sm3(lanes.block, lanes.state);
    }
    std::ranges::copy(lanes.StateOf(0), padded.begin());
  } else {
    std::ranges::copy(key, padded.begin());
  }
  for (size_t lane = 0; lane < 2; ++lane) {
    lanes.SetState(lane, kSm3Start);
    for (size_t i = 0; i < padded.size(); ++i) {
      lanes.block[i / 16].lanes[lane].bytes[i % 16] =
          padded[i] ^ (lane == 0 ? 0x36 : 0x5c);
    }
  }
  kernel.compress_sm3(lanes.block, lanes.state);
  inner = lanes.StateOf(0);
  outer = lanes.StateOf(1);
}

}  // namespace

HmacKey::HmacKey(Bytes bytes) {
  const Kernel& kernel = *BestBackend().kernel;
  MakeStates(kernel, bytes, inner_, outer_);
  WipeStack(kernel.stack_bytes + kExpansionBytes);
}

HmacKey::~HmacKey() {
  Wipe(&inner_, sizeof(inner_));
  Wipe(&outer_, sizeof(outer_));
}

void RunHmacLanes(Workspace& workspace, LaneJobs jobs) {
  workspace.NeedStack(kExpansionBytes);
  auto& lanes = workspace.Scratch<Sm3Lanes>();
  lanes = {};
  std::array<HmacKey::State, kLanes> digests;
  size_t steps = 0;
  for (size_t lane = 0; lane < jobs.size(); ++lane) {
    lanes.SetState(lane, jobs[lane]->hmac_key->inner());
    steps = std::max(steps, Sm3Lanes::BlocksOf(jobs[lane]->input));
  }
  for (size_t i = 0; i < steps; ++i) {
    for (size_t lane = 0; lane < jobs.size(); ++lane) {
      lanes.SetBlock(lane, jobs[lane]->input, i, kSm3BlockBytes);
    }
    workspace.kernel().compress_sm3(lanes.block, lanes.state);
    for (size_t lane = 0; lane < jobs.size(); ++lane) {
      if (i + 1 == Sm3Lanes::BlocksOf(jobs[lane]->input)) {
        digests[lane] = lanes.StateOf(lane);
      }
    }
  }

  for (size_t lane = 0; lane < jobs.size(); ++lane) {
    lanes.SetState(lane, jobs[lane]->hmac_key->outer());
    lanes.SetBlock(lane, digests[lane], 0, kSm3BlockBytes);
  }
  workspace.kernel().compress_sm3(lanes.block, lanes.state);
  for (size_t lane = 0; lane < jobs.size(); ++lane) {
    const std::span<uint8_t> mac = jobs[lane]->output;
    for (size_t i = 0; 16 * i < mac.size(); ++i) {
      PutBlock(lanes.state[i].lanes[lane], mac, i);
    }
  }
}

}  // namespace sm4
