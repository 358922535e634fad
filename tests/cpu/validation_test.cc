// A malformed Job names its fault, writes nothing and fails alone.

#include <functional>

#include "tests/cpu/backend_test.h"
#include "tests/cpu/message.h"

namespace sm4d::testing {
namespace {

using enum sm4::Result;
using sm4::Job;

void ExpectRefused(Op op, sm4::Result result,
                   const std::function<void(Job&)>& spoil) {
  const Message message = SeededMessage(op, 64, 1);
  const Buffer expected = Expected(message);
  const Keys keys(message);
  std::vector<Job> jobs(3, keys.MakeJob(message));
  const Buffer poison(expected.size(), 0xa5);
  std::vector<Buffer> outputs(3, poison);
  for (size_t i = 0; i < 3; ++i) jobs[i].output = outputs[i];
  spoil(jobs[1]);
  sm4::Run(jobs);
  EXPECT_EQ(jobs[1].result, result) << "op " << static_cast<int>(op);
  EXPECT_EQ(outputs, (std::vector{expected, poison, expected}));
}

auto IvOf(size_t size) {
  return [size](Job& job) { job.iv = job.input.first(size); };
}

auto InputOf(size_t size) {
  return [size](Job& job) { job.input = {job.input.data(), size}; };
}

auto TagOf(uint8_t size) {
  return [size](Job& job) { job.tag_size = size; };
}

TEST(Validation, Keys) {
  ExpectRefused(Op::kCtr, kMissingKey, [](Job& job) { job.key = nullptr; });
  ExpectRefused(Op::kXtsGbEncrypt, kMissingKey,
                [](Job& job) { job.tweak_key = nullptr; });
  ExpectRefused(Op::kXtsIeeeDecrypt, kEqualXtsKeys,
                [](Job& job) { job.tweak_key = job.key; });
  ExpectRefused(Op::kDerivedGcmSeal, kBadDerivationSize,
                [](Job& job) { job.derivation = {}; });
}

TEST(Validation, Ivs) {
  ExpectRefused(Op::kGcmSeal, kBadIvSize, IvOf(0));
  ExpectRefused(Op::kCtr, kBadIvSize, IvOf(12));
  ExpectRefused(Op::kCcmSeal, kBadIvSize, IvOf(6));
  ExpectRefused(Op::kCcmOpen, kBadIvSize, IvOf(14));
  ExpectRefused(Op::kXtsGbEncrypt, kBadIvSize, IvOf(8));
  ExpectRefused(Op::kCbcDecrypt, kBadIvSize, IvOf(0));
}

TEST(Validation, Tags) {
  ExpectRefused(Op::kGcmOpen, kBadTagSize, TagOf(0));
  ExpectRefused(Op::kGcmOpen, kBadTagSize, TagOf(11));
  ExpectRefused(Op::kGcmSeal, kBadTagSize, TagOf(17));
  ExpectRefused(Op::kCcmOpen, kBadTagSize, TagOf(7));
  ExpectRefused(Op::kCmac, kBadTagSize, TagOf(17));
  ExpectRefused(Op::kGcmOpen, kInputTooShort, InputOf(15));
}

// The long inputs are refused before a byte of them is read.
TEST(Validation, Sizes) {
  ExpectRefused(Op::kXtsIeeeEncrypt, kInputTooShort, InputOf(15));
  ExpectRefused(Op::kXtsIeeeEncrypt, kInputTooLong,
                InputOf(sm4::kMaxXtsBytes + 1));
  ExpectRefused(Op::kGcmSeal, kInputTooLong, InputOf(sm4::kMaxGcmBytes + 1));
  ExpectRefused(Op::kCcmSeal, kInputTooLong, InputOf(1 << 24));
  ExpectRefused(Op::kEcbDecrypt, kPartialBlock, InputOf(63));
  ExpectRefused(Op::kCtr, kBadOutputSize, InputOf(63));
}

TEST(Validation, OverlapAndUnknownOperation) {
  ExpectRefused(Op::kCtr, kOverlappingBuffers, [](Job& job) {
    job.input = job.output.first(63);
    job.output = job.output.last(63);
  });
  ExpectRefused(Op::kCtr, kUnknownOp,
                [](Job& job) { job.op = std::bit_cast<Op>(uint8_t{200}); });
}

}  // namespace
}  // namespace sm4d::testing
