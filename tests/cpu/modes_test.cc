// Each mode, one message at a time, against libgcrypt and OpenSSL.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "tests/cpu/backend_test.h"
#include "tests/cpu/message.h"

namespace sm4d::testing {
namespace {

SM4_TEST_EVERY_BACKEND(Modes);

// Memory with an unreadable page on each side.
class GuardedPages {
 public:
  GuardedPages()
      : page_(getpagesize()),
        start_(
            static_cast<uint8_t*>(mmap(nullptr, 4 * page_, PROT_NONE,
                                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    mprotect(start_ + page_, 2 * page_, PROT_READ | PROT_WRITE);
  }
  ~GuardedPages() { munmap(start_, 4 * page_); }

  std::span<uint8_t> Place(size_t size, bool at_end) {
    const std::span all(start_ + page_, 2 * page_);
    return at_end ? all.last(size) : all.first(size);
  }

  std::span<uint8_t> Place(const Buffer& bytes, bool at_end) {
    const std::span<uint8_t> placed = Place(bytes.size(), at_end);
    std::ranges::copy(bytes, placed.begin());
    return placed;
  }

 private:
  size_t page_;
  uint8_t* start_;
};

void ExpectRight(const sm4::Backend& backend, const Message& message) {
  const Outcome outcome = RunAlone(backend, message);
  EXPECT_EQ(outcome.result, sm4::Result::kOk);
  EXPECT_EQ(outcome.output, Expected(message));
}

// Ending at the guard page puts the start at every alignment in turn.
TEST_P(Modes, EveryLengthAgainstGuardPagesAndInPlace) {
  // Under emulation, a step that still meets every remainder of a block.
  const size_t step = std::getenv("SM4D_SLOW_CPU") != nullptr ? 37 : 1;
  GuardedPages inputs;
  GuardedPages outputs;
  GuardedPages aads;
  GuardedPages ivs;
  for (const Op op : kAllOps) {
    for (size_t size = 0; size <= 4 * 1024 + 80; size += size < 80     ? 1
                                                         : size < 2130 ? step
                                                                       : 37) {
      // Its lengths come round again, and its oracle is slow.
      if (op >= Op::kFf1Encrypt && size > 500) break;
      Message message = SeededMessage(op, size, size, size % 150);
      message.expand_key = size % 3 == 0;
      const Buffer expected = Expected(message);
      const Keys keys(message);
      sm4::Job job = keys.MakeJob(message);
      job.aad = aads.Place(message.aad, true);
      job.iv = ivs.Place(message.iv, true);

      const auto check = [&](const char* layout) {
        sm4::Run(backend(), {&job, 1});
        ASSERT_TRUE(job.result == sm4::Result::kOk &&
                    std::ranges::equal(job.output, expected))
            << layout << ", op " << static_cast<int>(op) << ", size " << size;
      };
      job.input = inputs.Place(message.input, true);
      job.output = outputs.Place(Buffer(expected.size(), 0xa5), true);
      ASSERT_NO_FATAL_FAILURE(check("apart"));

      const std::span<uint8_t> both = inputs.Place(
          std::max(message.input.size(), expected.size()), size % 32 < 16);
      std::ranges::copy(message.input, both.begin());
      job.input = both.first(message.input.size());
      job.output = both.first(expected.size());
      ASSERT_NO_FATAL_FAILURE(check("in place"));
    }
  }
}

TEST_P(Modes, LongMessages) {
  for (const Op op : kAllOps) {
    SCOPED_TRACE(static_cast<int>(op));
    ExpectRight(backend(), SeededMessage(op, 5 * 1024, 3));
    ExpectRight(backend(), SeededMessage(op, 16384, 1, 0));
    ExpectRight(backend(), SeededMessage(op, 20011, 2, 3000));
  }
}

// Past the first few strides, so that each byte of the count has to carry.
TEST_P(Modes, CtrCarriesInEveryLaneAndAtEveryEdge) {
  for (const size_t ones : {1, 2, 3, 4, 8, 16}) {
    for (int distance = 0; distance <= 204; ++distance) {
      Message message = SeededMessage(Op::kCtr, 3 * 1024 + 200, distance);
      std::ranges::fill(std::span(message.iv).last(ones), 0xff);
      message.iv[15] -= distance;
      ASSERT_EQ(RunAlone(backend(), message).output, Expected(message))
          << ones << " bytes of ones, " << distance << " blocks ahead";
    }
  }
}

TEST_P(Modes, CtrMayBeSplitAnywhere) {
  Message whole = SeededMessage(Op::kCtr, 2200, 3);
  std::ranges::fill(std::span(whole.iv).last(8), 0xff);
  whole.iv[15] = 0xb0;
  const Buffer expected = Expected(whole);
  for (ptrdiff_t split = 0; split <= 2200; split += split < 50 ? 1 : 7) {
    Message rest = whole;
    rest.input.erase(rest.input.begin(), rest.input.begin() + split);
    rest.offset = split;
    ASSERT_EQ(RunAlone(backend(), rest).output,
              Buffer(expected.begin() + split, expected.end()))
        << split;
  }
}

TEST_P(Modes, CtrStartsAtAnOffsetPast4GiB) {
  Message far = SeededMessage(Op::kCtr, 1500, 4);
  far.iv = Buffer(16);
  Message near = far;
  far.offset = (uint64_t{0xabcdef} << 36) + 5;
  near.iv = FromHex("000000000000000000abcdef00000000");
  near.offset = 5;
  EXPECT_EQ(RunAlone(backend(), far).output, Expected(near));
}

TEST_P(Modes, GcmTakesAnyIvLengthAndShortTags) {
  for (const size_t iv_size : {1, 8, 11, 13, 16, 17, 60, 128, 129, 1500}) {
    Message message = SeededMessage(Op::kGcmSeal, 1100, iv_size);
    message.iv = SeededBytes(iv_size, 9);
    message.tag_size = 12 + iv_size % 5;
    ExpectRight(backend(), message);
    message.input = Expected(message);
    message.op = Op::kGcmOpen;
    ExpectRight(backend(), message);
  }
}

TEST_P(Modes, CcmTakesEveryNonceAndTagSize) {
  for (size_t nonce_size = 7; nonce_size <= 13; ++nonce_size) {
    for (uint8_t tag_size = 4; tag_size <= 16; tag_size += 2) {
      Message message = SeededMessage(Op::kCcmSeal, 40, tag_size);
      message.iv = SeededBytes(nonce_size, 9);
      message.tag_size = tag_size;
      ExpectRight(backend(), message);
    }
  }
}

TEST_P(Modes, CcmStatesLongAssociatedDataInMoreBytes) {
  for (const size_t aad_size : {0xfeff, 0xff00}) {
    ExpectRight(backend(), SeededMessage(Op::kCcmSeal, 5, 1, aad_size));
  }
}

TEST_P(Modes, AnyChangeFailsAndReleasesNothing) {
  for (const Op op :
       {Op::kGcmOpen, Op::kDerivedGcmOpen, Op::kCcmOpen, Op::kSivOpen}) {
    for (const size_t size : {0, 33, 2100}) {
      const Message good = SeededMessage(op, size, 7);
      for (Buffer Message::* part :
           {&Message::input, &Message::aad, &Message::iv, &Message::key}) {
        if (op == Op::kSivOpen &&
            (part == &Message::iv || (part == &Message::key && size == 0))) {
          continue;
        }
        const size_t length = (good.*part).size();
        for (size_t i = 0; i < length; i += length - i > 50 ? 31 : 1) {
          Message bad = good;
          (bad.*part)[i] ^= 1 << i % 8;
          const Outcome outcome = RunAlone(backend(), bad);
          ASSERT_EQ(outcome.result, sm4::Result::kAuthenticationFailed);
          ASSERT_EQ(outcome.output, Buffer(size));
        }
      }
    }
  }
}

}  // namespace
}  // namespace sm4d::testing
