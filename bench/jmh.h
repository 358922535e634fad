// Runs the benchmarks of bench/java.

#ifndef BENCH_JMH_H_
#define BENCH_JMH_H_

#include <string>
#include <vector>

namespace sm4d::bench {

inline constexpr char kBouncyCastle[] = "BouncyCastle 1.87";

// Whether `./run build` has made them.
bool HasJavaBenchmarks();

// The median calls a second of one method of Cases.java. Each of `parameters`
// is NAME=VALUE, and `server` is the daemon's address, if it needs one.
double JmhCallsPerSecond(const std::string& method,
                         const std::vector<std::string>& parameters,
                         const std::string& server = "");

}  // namespace sm4d::bench

#endif  // BENCH_JMH_H_
