// Run under Valgrind. With keys and data marked undefined, Memcheck reports any
// branch or address that depends on them.

#include <valgrind/memcheck.h>

#include "cpu/kernel.h"
#include "tests/cpu/backend_test.h"
#include "tests/cpu/end_to_end.h"
#include "tests/cpu/in_parts.h"
#include "tests/cpu/message.h"

namespace sm4d::testing {
namespace {

SM4_TEST_EVERY_BACKEND(ConstantTime);

void MarkSecret(const Buffer& bytes) {
  VALGRIND_MAKE_MEM_UNDEFINED(bytes.data(), bytes.size());
}

// How many times a secret steered something.
unsigned Leaks(const sm4::Backend& backend, Message message, size_t copies) {
  const unsigned before = VALGRIND_COUNT_ERRORS;
  for (const Buffer* secret :
       {&message.key, &message.input, &message.aad, &message.derivation}) {
    MarkSecret(*secret);
  }
  const Keys keys(message);
  EndToEnd batch;
  batch.Lay(keys.MakeJob(message), copies);
  sm4::Run(backend, batch.jobs);
  const unsigned leaks = VALGRIND_COUNT_ERRORS - before;

  // The marks must have reached the output, or nothing was being followed.
  if (batch.jobs[0].result == sm4::Result::kOk) {
    uint8_t undefined_bits = 0;
    EXPECT_EQ(VALGRIND_GET_VBITS(&batch.outputs.back(), &undefined_bits, 1),
              1u);
    EXPECT_NE(undefined_bits, 0);
  }
  return leaks;
}

TEST_P(ConstantTime, NoSecretSteersABranchOrAnAddress) {
  ASSERT_TRUE(RUNNING_ON_VALGRIND);
  for (const Op op : kAllOps) {
    SCOPED_TRACE(static_cast<int>(op));
    for (const size_t size : {21, 100, 200, 5120 + 1000}) {
      Message message = SeededMessage(op, size, 1, size / 10);
      message.expand_key = size == 100;
      EXPECT_EQ(Leaks(backend(), message, 1), 0u) << size;
    }
    Message with_short_tail = SeededMessage(op, 3072 + 20, 1);
    with_short_tail.expand_key = true;
    EXPECT_EQ(Leaks(backend(), with_short_tail, 1), 0u);
    Message in_lanes = SeededMessage(op, 70, 2);
    EXPECT_EQ(Leaks(backend(), in_lanes, 16), 0u);
    if (SealerOf(op)) in_lanes.input.back() ^= 1;
    EXPECT_EQ(Leaks(backend(), in_lanes, 16), 0u) << "with any tag wrong";
  }
  EXPECT_EQ(Leaks(backend(), SeededMessage(Op::kXtsGbDecrypt, 512, 4), 6), 0u);
  // This IV makes the counter secret too.
  Message long_iv = SeededMessage(Op::kGcmSeal, 2100, 3);
  long_iv.iv = Sequence(16);
  EXPECT_EQ(Leaks(backend(), long_iv, 1), 0u);
}

TEST_P(ConstantTime, NorInAStream) {
  for (const Op op : kStreamOps) {
    Message message = SeededMessage(op, 4400, 1, 300);
    if (op == Op::kGcmSeal) message.iv = Sequence(16);
    for (const Buffer* secret : {&message.key, &message.input, &message.aad}) {
      MarkSecret(*secret);
    }
    const unsigned before = VALGRIND_COUNT_ERRORS;
    sm4::Stream stream(backend());
    Buffer output(4400 + 16);
    EXPECT_EQ(RunInParts(stream, message, {5, 100, 3300}, output),
              sm4::Result::kOk);
    EXPECT_EQ(VALGRIND_COUNT_ERRORS - before, 0u) << static_cast<int>(op);
  }
}

// Valgrind prints one "Use of uninitialised value" for this test.
TEST(ConstantTimeCheck, CatchesAPlantedTableLookUp) {
  static const sm4::Kernel* const kReal = sm4::AllBackends().back().kernel;
  sm4::Kernel leaky = *kReal;
  leaky.expand_key = [](const uint8_t* key, sm4::RoundKeys& round_keys) {
    static volatile uint8_t table[256];
    kReal->expand_key(key, round_keys);
    round_keys.words[0] ^= table[round_keys.words[5] & 0xff];
  };
  EXPECT_GT(Leaks({"leaky", 0, &leaky}, SeededMessage(Op::kCtr, 16, 1), 1), 0u);
}

}  // namespace
}  // namespace sm4d::testing
