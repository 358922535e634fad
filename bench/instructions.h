// Counts instructions, which unlike times do not vary with the host's load.

#ifndef BENCH_INSTRUCTIONS_H_
#define BENCH_INSTRUCTIONS_H_

#include <cstdint>
#include <functional>

namespace sm4d::bench {

// By stepping through one call, at some microseconds for each. A repeated
// string instruction counts once for each repetition. Zero on all but x86-64.
uint64_t CountInstructions(const std::function<void()>& function);

}  // namespace sm4d::bench

#endif  // BENCH_INSTRUCTIONS_H_
