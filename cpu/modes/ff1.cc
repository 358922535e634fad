// FF1 (NIST SP 800-38G Rev. 1), with one string in each lane.

#include "cpu/modes/cbc_mac.h"
#include "cpu/modes/modes.h"
#include "cpu/modes/numerals.h"

namespace sm4 {
namespace {

constexpr size_t kFf1Rounds = 10;
constexpr uint64_t kLeastDomain = 1'000'000;

// What follows from the radix and the length alone.
struct Shape {
  Shape() = default;
  Shape(uint32_t radix, size_t length)
      : halves{{radix, length / 2}, {radix, length - length / 2}},
        number_bytes(halves[1].LargestBytes()) {}

  size_t number_words() const { return (number_bytes + 3) / 4; }
  // The blocks that hold the round's number and the other half.
  size_t changing_blocks() const { return BlocksIn(1 + number_bytes); }
  size_t mask_blocks() const { return BlocksIn(4 * (number_words() + 1)); }

  Numerals halves[2];
  // The standard's b.
  size_t number_bytes;
};

// One Job's way through the rounds. The halves never move: even rounds change
// the first, and odd ones the second.
class Feistel {
 public:
  void Start(const Job& job, const Shape& shape) {
    job_ = &job;
    shape_ = &shape;
    for (size_t i = 0; i < 2; ++i) {
      shape.halves[i].Parse(&job.input[StartOf(i)], limbs_[i]);
    }
  }

  // Those that come before the changing ones: P, and most of the tweak.
  size_t fixed_blocks() const {
    return 1 + BlocksIn(job_->aad.size() + 1 + shape_->number_bytes) -
           shape_->changing_blocks();
  }

  Block FixedBlock(size_t index) const {
    if (index > 0) return TweakBlock(index - 1);
    const uint64_t length = job_->input.size() / 2;
    const uint64_t high =
        0x0102'0100'0000'0a00 | uint64_t{job_->radix} << 16 | length / 2 % 256;
    return BlockOf(__uint128_t{high} << 64 | length << 32 | job_->aad.size());
  }

  // Fills blocks(). `chain` is the CBC-MAC of the fixed ones.
  void BeginRound(size_t step, const Block& chain) {
    const size_t count = shape_->changing_blocks();
    const size_t other = 1 - RoundOf(step) % 2;
    uint32_t words[kMaxLimbs + 4];
    std::fill_n(words + 4 * (count - 1), 4, 0);
    shape_->halves[other].ToBinary(limbs_[other], words,
                                   shape_->number_words());
    words[shape_->number_bytes / 4] |= RoundOf(step)
                                       << 8 * (shape_->number_bytes % 4);
    for (size_t i = 0; i < count; ++i) {
      const uint32_t* four = &words[4 * (count - 1 - i)];
      blocks_[i] =
          BlockOf(__uint128_t{uint64_t{four[3]} << 32 | four[2]} << 64 |
                  uint64_t{four[1]} << 32 | four[0]);
    }
    blocks_[0] = blocks_[0] ^ TweakBlock(fixed_blocks() - 1) ^ chain;
  }

  // Takes the round's mask from blocks().
  void EndRound(size_t step) {
    const size_t count = shape_->number_words() + 1;
    uint32_t words[kMaxLimbs + 1];
    for (size_t i = 0; i < count; ++i) {
      words[count - 1 - i] =
          __builtin_bswap32(Read<uint32_t>(BytesOf(blocks_) + 4 * i));
    }
    const size_t half = RoundOf(step) % 2;
    shape_->halves[half].Add(words, count, job_->op == Op::kFf1Decrypt,
                             limbs_[half]);
  }

  void Finish() const {
    for (size_t i = 0; i < 2; ++i) {
      shape_->halves[i].Print(limbs_[i], &job_->output[StartOf(i)]);
    }
  }

  const Shape& shape() const { return *shape_; }
  Block* blocks() { return blocks_; }

 private:
  size_t StartOf(size_t half) const {
    return half * (job_->input.size() / 4 * 2);
  }
  size_t RoundOf(size_t step) const {
    return job_->op == Op::kFf1Encrypt ? step : kFf1Rounds - 1 - step;
  }
  Block TweakBlock(size_t index) const {
    return 16 * index < job_->aad.size() ? PaddedBlock(job_->aad, index)
                                         : Block{};
  }

  const Job* job_;
  const Shape* shape_;
  uint32_t limbs_[2][kMaxLimbs];
  Block blocks_[kMaxLimbs / 4 + 1];
};

struct Ff1Lanes {
  // CbcMacs works in these.
  Block first_blocks[kStrideBlocks];
  Shape shapes[kLanes];
  Feistel lanes[kLanes];
};

}  // namespace

Result ValidateFf1(const Job& job) {
  if (job.radix < 2) return Result::kBadRadix;
  if (job.input.size() % 2 != 0) return Result::kBadNumeral;
  if (job.input.size() > 2 * kMaxFf1Numerals || job.aad.size() > UINT32_MAX) {
    return Result::kInputTooLong;
  }
  uint64_t domain = 1;
  uint64_t too_large = 0;
  for (size_t at = 0; at < job.input.size(); at += 2) {
    domain = std::min(domain * job.radix, kLeastDomain);
    too_large |=
        ~SignMask(uint64_t{Read<uint16_t>(&job.input[at])} - job.radix);
  }
  if (domain < kLeastDomain) return Result::kDomainTooSmall;
  MarkPublic(too_large);
  return too_large != 0 ? Result::kBadNumeral : Result::kOk;
}

void RunFf1Lanes(Workspace& workspace, LaneJobs jobs) {
  workspace.NeedStack(8 * sizeof(Row));
  auto& [unused, shapes, all_lanes] = workspace.Scratch<Ff1Lanes>();
  const std::span lanes(all_lanes, jobs.size());
  size_t mask_blocks = 0;
  for (size_t i = 0, shape = 0; i < lanes.size(); ++i) {
    const Job& job = *jobs[i];
    if (i == 0 || job.radix != jobs[i - 1]->radix ||
        job.input.size() != jobs[i - 1]->input.size()) {
      shapes[shape = i] = Shape(job.radix, job.input.size() / 2);
    }
    lanes[i].Start(job, shapes[shape]);
    mask_blocks = std::max(mask_blocks, shapes[shape].mask_blocks());
  }

  CbcMacs macs_of(workspace, jobs);
  const Row chains = macs_of(
      [&](size_t i) { return lanes[i].fixed_blocks(); },
      [&](size_t i, size_t index) { return lanes[i].FixedBlock(index); });
  for (size_t step = 0; step < kFf1Rounds; ++step) {
    for (size_t i = 0; i < lanes.size(); ++i) {
      lanes[i].BeginRound(step, chains.lanes[i]);
    }
    const Row macs = macs_of(
        [&](size_t i) { return lanes[i].shape().changing_blocks(); },
        [&](size_t i, size_t index) { return lanes[i].blocks()[index]; });
    for (size_t index = 0; index < mask_blocks; ++index) {
      Row masks = macs;
      if (index > 0) {
        for (Block& mask : masks.lanes) mask = mask ^ BlockOf(index);
        macs_of.Encrypt(masks);
      }
      for (size_t i = 0; i < lanes.size(); ++i) {
        lanes[i].blocks()[index] = masks.lanes[i];
      }
    }
    for (Feistel& lane : lanes) lane.EndRound(step);
  }
  for (const Feistel& lane : lanes) lane.Finish();
}

}  // namespace sm4
