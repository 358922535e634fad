// Run leaves nothing on the stack that depends on a key or on plaintext.

#include <ucontext.h>

#include <functional>

#include "tests/cpu/backend_test.h"
#include "tests/cpu/end_to_end.h"
#include "tests/cpu/in_parts.h"
#include "tests/cpu/message.h"

namespace sm4d::testing {
namespace {

SM4_TEST_EVERY_BACKEND(Residue);

constexpr uint8_t kUntouched = 0xcd;

// Runs `function` on a stack of its own, and returns what is left there.
Buffer StackAfter(const std::function<void()>& function) {
  static Buffer stack(size_t{128} * 1024);
  static const std::function<void()>* current;
  static ucontext_t caller;
  // Saved once, so that each run starts from the same registers.
  static ucontext_t callee;
  if (current == nullptr) getcontext(&callee);
  callee.uc_stack = {.ss_sp = stack.data(), .ss_size = stack.size()};
  callee.uc_link = &caller;
  current = &function;
  std::ranges::fill(stack, kUntouched);
  makecontext(&callee, [] { (*current)(); }, 0);
  swapcontext(&caller, &callee);
  return stack;
}

size_t CountDifferences(const Buffer& a, const Buffer& b) {
  size_t count = 0;
  for (size_t i = 0; i < a.size(); ++i) count += a[i] != b[i] ? 1 : 0;
  return count;
}

// Two runs that differ only in their secrets, with all at the same addresses.
TEST_P(Residue, TwoRunsWithOtherSecretsLeaveTheSameStack) {
  for (const Op op : kAllOps) {
    for (const auto& [size, copies] :
         {std::pair{70, 1}, {5200, 1}, {3072, 2}, {70, 16}, {512, 6}}) {
      Message message = SeededMessage(op, size, 1);
      Buffer schedules(4096);
      EndToEnd batch;
      const std::function<void()> run = [&batch, &chosen = backend()] {
        sm4::Run(chosen, batch.jobs);
      };
      std::vector<Buffer> stacks;
      for (const uint64_t seed : {2, 3}) {
        const Message other = SeededMessage(op, size, seed);
        message = other;  // Reuses the buffers.
        message.expand_key = copies == 2;
        std::pmr::monotonic_buffer_resource memory(schedules.data(),
                                                   schedules.size());
        const Keys keys(message, &memory);
        batch.Lay(keys.MakeJob(message), copies);
        stacks.push_back(StackAfter(run));
        ASSERT_EQ(batch.jobs[0].result, sm4::Result::kOk);
      }
      EXPECT_EQ(CountDifferences(stacks[0], stacks[1]), 0u)
          << "op " << static_cast<int>(op) << ", " << copies << " of " << size;
      const auto deepest = std::ranges::find_if(
          stacks[0], [](uint8_t byte) { return byte != kUntouched; });
      EXPECT_LT(stacks[0].end() - deepest, 64 * 1024);
    }
  }
}

TEST_P(Residue, NorDoesAStream) {
  sm4::Stream stream(backend());
  for (const Op op : kStreamOps) {
    for (const size_t size : {64, 1000, 5200}) {
      Message message = SeededMessage(op, size, 1);
      Buffer output(size + 16);
      const std::vector<size_t> parts = {20};
      const std::function<void()> run = [&] {
        EXPECT_EQ(RunInParts(stream, message, parts, output), sm4::Result::kOk);
      };
      std::vector<Buffer> stacks;
      for (const uint64_t seed : {2, 3}) {
        const Message other = SeededMessage(op, size, seed);
        message = other;
        stacks.push_back(StackAfter(run));
      }
      EXPECT_EQ(CountDifferences(stacks[0], stacks[1]), 0u)
          << "op " << static_cast<int>(op) << ", size " << size;
    }
  }
}

TEST(ResidueCheck, NoticesASecretLeftBehind) {
  uint8_t secret = 1;
  const std::function<void()> leak = [&] {
    uint8_t spilled[256] = {secret};
    asm volatile("" : : "r"(spilled) : "memory");
  };
  const Buffer first = StackAfter(leak);
  secret = 2;
  EXPECT_GT(CountDifferences(first, StackAfter(leak)), 0u);
}

}  // namespace
}  // namespace sm4d::testing
