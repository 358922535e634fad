#include "bench/instructions.h"

#include <atomic>
#include <csignal>

#ifdef __x86_64__
#include <x86intrin.h>
#endif

namespace sm4d::bench {

uint64_t CountInstructions(
    [[maybe_unused]] const std::function<void()>& function) {
  static std::atomic<uint64_t> steps;
  steps = 0;
#ifdef __x86_64__
  constexpr uint64_t kTrapFlag = 0x100;
  const auto before = std::signal(SIGTRAP, [](int) { ++steps; });
  __writeeflags(__readeflags() | kTrapFlag);
  function();
  __writeeflags(__readeflags() & ~kTrapFlag);
  std::signal(SIGTRAP, before);
#endif
  return steps;
}

}  // namespace sm4d::bench
