// Times short functions against each other, on Google Benchmark.

#ifndef BENCH_INTERLEAVE_H_
#define BENCH_INTERLEAVE_H_

#include <functional>
#include <vector>

namespace sm4d::bench {

// Returns the median seconds that one call of each function takes. Their timed
// runs are shuffled together, so a noisy spell falls on all of them.
std::vector<double> InterleavedSeconds(
    const std::vector<std::function<void()>>& functions);

// This core's clock, from a chain of multiplications that take three cycles
// each, as they do on x86-64. Zero on other CPUs.
double CyclesPerSecond();

}  // namespace sm4d::bench

#endif  // BENCH_INTERLEAVE_H_
