// Messages in parts, against libgcrypt on the whole.

#include <cstdlib>
#include <random>

#include "tests/cpu/backend_test.h"
#include "tests/cpu/in_parts.h"

namespace sm4d::testing {
namespace {

using enum sm4::Result;

SM4_TEST_EVERY_BACKEND(Streams);

bool IsSlow() { return std::getenv("SM4D_SLOW_CPU") != nullptr; }

Buffer InParts(sm4::Stream& stream, Message message,
               const std::vector<size_t>& sizes, bool in_place = false) {
  in_place = in_place && message.op != Op::kGcmSeal;
  const size_t size = sm4::OutputSize(Keys(message).MakeJob(message));
  Buffer apart(size, 0xa5);
  Buffer& output = in_place ? message.input : apart;
  EXPECT_EQ(RunInParts(stream, message, sizes, output), kOk);
  output.resize(size);
  return output;
}

TEST_P(Streams, SplitAnywhere) {
  sm4::Stream stream(backend());
  for (const Op op : kStreamOps) {
    const Message message = SeededMessage(op, 1400, 1, 600);
    const Buffer expected = Expected(message);
    for (size_t at = 0; at <= 1400; at += IsSlow() ? 131 : at < 300 ? 1 : 13) {
      ASSERT_EQ(InParts(stream, message, {at}), expected)
          << "op " << static_cast<int>(op) << ", at " << at;
    }
  }
}

// One Stream serves them all, so nothing of one message may reach the next.
TEST_P(Streams, RandomMessagesInRandomParts) {
  sm4::Stream stream(backend());
  for (uint64_t seed = 0; seed < (IsSlow() ? 40 : 1500); ++seed) {
    std::mt19937_64 random(seed);
    const auto size = [&](int bits) {
      const size_t bytes = random() % (size_t{2} << random() % bits);
      return random() % 4 == 0 ? bytes / 16 * 16 : bytes;
    };
    const Op op = kStreamOps[random() % std::size(kStreamOps)];
    Message message = SeededMessage(op, size(14), seed, size(11));
    if (op == Op::kCtr) {
      // The count carries within the message, or just before it.
      const std::span low = std::span(message.iv).last(1 + random() % 16);
      std::ranges::fill(low.first(low.size() - 1), 0xff);
      message.offset = size(8);
    }
    if (op == Op::kGcmSeal && seed % 2 == 0) {
      message.iv = SeededBytes(1 + size(8), seed);
    }
    std::vector<size_t> sizes(random() % 12);
    for (size_t& each : sizes) each = size(12);
    ASSERT_EQ(InParts(stream, message, sizes, random() % 2), Expected(message))
        << "seed " << seed;
  }
}

TEST_P(Streams, GcmCountsIn32Bits) {
  const Message message = {.op = Op::kGcmSeal,
                           .key = FromHex("0123456789abcdeffedcba9876543210"),
                           .iv = FromHex("f4b75d0a0a144df151033bdaf59aaa4f"),
                           .input = Buffer(3000)};
  sm4::Stream stream(backend());
  for (const size_t first : {0, 7, 48}) {
    EXPECT_EQ(InParts(stream, message, {first}), Expected(message));
  }
}

TEST_P(Streams, ACopyOrItsRegisterCarriesOn) {
  for (const Op op : {Op::kCfbEncrypt, Op::kCfbDecrypt, Op::kOfb}) {
    const Message message = SeededMessage(op, 100, 1);
    const std::span input(message.input);
    sm4::Stream first(backend());
    first.SetKey(std::span(message.key).first<16>());
    sm4::Stream resumed = first;
    Buffer output(100);
    ASSERT_EQ(first.Start(op, message.iv), kOk);
    ASSERT_EQ(first.Update(input.first(21), std::span(output).first(21)), kOk);
    ASSERT_EQ(resumed.Start(op, first.next_iv(), first.block_offset()), kOk);
    sm4::Stream copy = first;
    for (sm4::Stream* stream : {&first, &copy, &resumed}) {
      const std::span rest = std::span(output).subspan(21);
      std::ranges::fill(rest, 0);
      ASSERT_EQ(stream->Update(input.subspan(21), rest), kOk);
      EXPECT_EQ(output, Expected(message));
    }
  }
}

TEST(StreamChecks, AnyChangeFailsTheTag) {
  Message good = SeededMessage(Op::kGcmSeal, 40, 1);
  good.tag_size = 12;
  good.input = Expected(good);
  good.op = Op::kGcmOpen;
  sm4::Stream stream;
  Buffer output(40);
  EXPECT_EQ(RunInParts(stream, good, {3}, output), kOk);
  for (Buffer Message::* part :
       {&Message::input, &Message::aad, &Message::iv}) {
    for (size_t i = 0; i < (good.*part).size(); ++i) {
      Message bad = good;
      (bad.*part)[i] ^= 1 << i % 8;
      EXPECT_EQ(RunInParts(stream, bad, {3}, output), kAuthenticationFailed);
    }
  }
}

TEST(StreamChecks, ARefusedCallChangesNothing) {
  const Message message = SeededMessage(Op::kGcmSeal, 40, 1);
  const std::span input(message.input);
  Buffer buffer(56);
  const std::span output(buffer);
  const Buffer block(16);
  sm4::Stream stream;
  EXPECT_EQ(stream.Start(Op::kCtr, block), kMissingKey);
  stream.SetKey(std::span(message.key).first<16>());
  EXPECT_EQ(stream.Update(input, output.first(40)), kOutOfOrder);
  ASSERT_EQ(stream.Start(Op::kCbcEncrypt, block), kOk);
  EXPECT_EQ(stream.Update(input, output.first(40)), kPartialBlock);
  EXPECT_EQ(stream.Authenticate(block), kOutOfOrder);
  EXPECT_EQ(stream.Verify(block), kOutOfOrder);

  ASSERT_EQ(stream.Start(Op::kGcmSeal, message.iv), kOk);
  ASSERT_EQ(stream.Authenticate(message.aad), kOk);
  ASSERT_EQ(stream.Update(input.first(9), output.first(9)), kOk);
  EXPECT_EQ(stream.Start(Op::kCcmSeal, message.iv), kUnknownOp);
  EXPECT_EQ(stream.Start(Op::kGcmSeal, {}), kBadIvSize);
  EXPECT_EQ(stream.Start(Op::kOfb, message.iv), kBadIvSize);
  EXPECT_EQ(stream.Start(Op::kOfb, block, 16), kOutOfOrder);
  EXPECT_EQ(stream.Authenticate(block), kOutOfOrder);
  EXPECT_EQ(stream.Update(input, output), kBadOutputSize);
  EXPECT_EQ(stream.Update(output.first(40), output.last(40)),
            kOverlappingBuffers);
  // It is refused before any of it is touched.
  const std::span endless(buffer.data(), sm4::kMaxGcmBytes - 8);
  EXPECT_EQ(stream.Update(endless, endless), kInputTooLong);
  EXPECT_EQ(stream.Verify(std::span(block).first(11)), kBadTagSize);
  ASSERT_EQ(stream.Update(input.subspan(9), output.subspan(9, 31)), kOk);
  ASSERT_EQ(stream.Finish(output.last<16>()), kOk);
  EXPECT_EQ(buffer, Expected(message));
  EXPECT_EQ(stream.Update(input, output.first(40)), kOutOfOrder);
}

}  // namespace
}  // namespace sm4d::testing
