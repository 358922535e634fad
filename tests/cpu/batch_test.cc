// Many Jobs in one call: each gets its own right answer.

#include <deque>
#include <thread>

#include "tests/cpu/backend_test.h"
#include "tests/cpu/message.h"
#include "tests/support/property.h"

namespace sm4d::testing {
namespace {

SM4_TEST_EVERY_BACKEND(Batch);

struct Entry {
  Entry(Message from, bool in_place, bool forged)
      : message(std::move(from)), keys(message), expected(Expected(message)) {
    if (forged && SealerOf(message.op)) {
      message.input.back() ^= 0x40;
      result = sm4::Result::kAuthenticationFailed;
      std::ranges::fill(expected, 0);
    }
    job = keys.MakeJob(message);
    if (in_place) output = message.input;
    output.resize(std::max(output.size(), expected.size()), 0xa5);
    if (in_place) job.input = std::span(output).first(message.input.size());
    job.output = std::span(output).first(expected.size());
  }

  Message message;
  Keys keys;
  Buffer expected;
  sm4::Result result = sm4::Result::kOk;
  Buffer output;
  sm4::Job job;
};

void RunAndCheck(const sm4::Backend& backend,
                 const std::deque<Entry>& entries) {
  std::vector<sm4::Job> jobs;
  jobs.reserve(entries.size());
  for (const Entry& entry : entries) jobs.push_back(entry.job);
  sm4::Run(backend, jobs);
  for (size_t i = 0; i < jobs.size(); ++i) {
    ASSERT_EQ(jobs[i].result, entries[i].result) << "job " << i;
    ASSERT_EQ(ToHex(jobs[i].output), ToHex(entries[i].expected))
        << "job " << i << ", op " << static_cast<int>(jobs[i].op);
  }
}

// A few operations and a ceiling on size for each batch, so that lanes fill.
std::deque<Entry> RandomBatch(Dice& dice) {
  const size_t first_op = dice.Below(std::size(kAllOps));
  const size_t op_count = 1 + dice.Size(4);
  const size_t ceiling = 1 + dice.Size(11);
  const bool all_expanded = dice.OneIn(4);
  std::deque<Entry> entries;
  for (size_t count = dice.Below(80); count > 0; --count) {
    const Op op =
        kAllOps[(first_op + dice.Below(op_count)) % std::size(kAllOps)];
    Message message =
        SeededMessage(op, dice.Below(ceiling), dice.Seed(), dice.Size(8));
    message.expand_key = all_expanded || dice.OneIn(3);
    if (op == Op::kCtr && dice.OneIn(3)) message.offset = 8 * dice.Size(6);
    entries.emplace_back(std::move(message), dice.OneIn(2), dice.OneIn(8));
  }
  return entries;
}

TEST_P(Batch, MixedOperationsKeysAndSizes) {
  ForManySeeds(std::getenv("SM4D_SLOW_CPU") != nullptr ? 40 : 300,
               [](Dice& dice) { RunAndCheck(backend(), RandomBatch(dice)); });
}

TEST_P(Batch, FullLanesOfEachSizeAroundTheirLimits) {
  for (const Op op :
       {Op::kCtr, Op::kGcmSeal, Op::kDerivedGcmOpen, Op::kCcmOpen}) {
    for (const size_t size : {0, 1, 16, 17, 64, 500, 511, 512, 513}) {
      std::deque<Entry> entries;
      for (size_t i = 0; i < 33; ++i) {
        entries.emplace_back(SeededMessage(op, size, i, 100 + i), false,
                             i == 5);
      }
      ASSERT_NO_FATAL_FAILURE(RunAndCheck(backend(), entries)) << size;
    }
  }
}

// Neighbours with one Key object reuse its set-up, whatever each does with it.
TEST_P(Batch, JobsThatShareAKey) {
  ForManySeeds(20, [](Dice& dice) {
    const Buffer key_bytes = SeededBytes(32, dice.Seed());
    const Message owner = {
        .op = Op::kXtsGbEncrypt, .key = key_bytes, .expand_key = dice.OneIn(2)};
    const Keys shared(owner);
    const sm4::Job keys = shared.MakeJob(owner);
    std::deque<Entry> entries;
    while (entries.size() < 30) {
      const Op op = kAllOps[dice.Below(std::size(kAllOps))];
      if (SealerOf(op)) continue;
      Message message = SeededMessage(op, dice.Size(12), dice.Seed());
      std::copy_n(key_bytes.begin(), message.key.size(), message.key.begin());
      sm4::Job& job =
          entries.emplace_back(std::move(message), false, false).job;
      job.key = keys.key;
      job.tweak_key = keys.tweak_key;
    }
    RunAndCheck(backend(), entries);
  });
}

// Short XTS units share strides if they lie end to end, and are alike in all
// but their tweaks. Now and then one here differs in one way.
TEST_P(Batch, SmallSectorsThatLieEndToEnd) {
  constexpr Op kOps[] = {Op::kXtsIeeeEncrypt, Op::kXtsIeeeDecrypt,
                         Op::kXtsGbEncrypt, Op::kXtsGbDecrypt};
  constexpr size_t kSizes[] = {512, 512, 512, 256, 128, 64, 48, 520, 1024};
  const int seeds = std::getenv("SM4D_SLOW_CPU") != nullptr ? 10 : 80;
  ForManySeeds(seeds, [&](Dice& dice) {
    const size_t usual_op = dice.Below(std::size(kOps));
    const size_t usual_size = kSizes[dice.Below(std::size(kSizes))];
    const bool in_place = dice.OneIn(2);
    const auto odd = [&] { return dice.OneIn(40) ? size_t{1} : 0; };
    Message owners[2];
    owners[0] = owners[1] = SeededMessage(kOps[0], 16, dice.Seed());
    owners[1].key[0] ^= 1;
    const Keys keys[] = {Keys(owners[0]), Keys(owners[1])};

    Buffer input(50'000);
    Buffer apart(input.size());
    Buffer& output = in_place ? input : apart;
    size_t input_at = 0;
    size_t output_at = 0;
    std::deque<Entry> entries;
    for (size_t count = dice.Below(40); count > 0; --count) {
      const size_t key = odd();
      const size_t size = usual_size + 16 * odd();
      Message message = SeededMessage(
          kOps[(usual_op + odd()) % std::size(kOps)], size, dice.Seed());
      message.key = owners[key].key;
      input_at += 16 * odd();
      output_at = in_place ? input_at : output_at + 16 * odd();
      std::ranges::copy(message.input, &input[input_at]);
      sm4::Job& job =
          entries.emplace_back(std::move(message), false, false).job;
      job.key = keys[key].MakeJob(owners[key]).key;
      job.tweak_key = keys[0].MakeJob(owners[0]).tweak_key;
      job.input = {&input[input_at], size};
      job.output = {&output[output_at], size};
      input_at += size;
      output_at += size;
    }
    RunAndCheck(backend(), entries);
  });
}

TEST_P(Batch, ThreadsShareNoScratch) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([i, chosen = backend()] {
      Dice dice(i);
      for (int round = 0; round < 10; ++round) {
        RunAndCheck(chosen, RandomBatch(dice));
      }
    });
  }
}

}  // namespace
}  // namespace sm4d::testing
