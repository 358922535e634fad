#include "bench/interleave.h"

#include <benchmark/benchmark.h>

#include <string>

#include "bench/report.h"

namespace sm4d::bench {
namespace {

class Collector : public benchmark::BenchmarkReporter {
 public:
  explicit Collector(size_t functions) : seconds(functions) {}

  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      seconds[run.family_index].push_back(run.real_accumulated_time /
                                          static_cast<double>(run.iterations));
    }
  }

  std::vector<std::vector<double>> seconds;
};

void InitializeOnce() {
  static std::string program = "sm4bench";
  static std::string flag = "--benchmark_enable_random_interleaving=true";
  static char* arguments[] = {program.data(), flag.data()};
  static int count = 2;
  if (count == 2) benchmark::Initialize(&count, arguments);
}

}  // namespace

std::vector<double> InterleavedSeconds(
    const std::vector<std::function<void()>>& functions) {
  InitializeOnce();
  for (const auto& function : functions) {
    const auto loop = [&function](benchmark::State& state) {
      for ([[maybe_unused]] auto iteration : state) function();
    };
    benchmark::RegisterBenchmark("side", loop)->MinTime(0.003)->Repetitions(61);
  }
  Collector collector(functions.size());
  benchmark::RunSpecifiedBenchmarks(&collector);
  benchmark::ClearRegisteredBenchmarks();

  std::vector<double> medians;
  medians.reserve(functions.size());
  for (const auto& samples : collector.seconds) {
    medians.push_back(Median(samples));
  }
  return medians;
}

double CyclesPerSecond() {
#ifdef __x86_64__
  const auto chain = [] {
    uint64_t x = 3;
    for (int i = 0; i < 100; ++i) {
      asm volatile(".rept 100\n imul %0, %0\n .endr" : "+r"(x));
    }
  };
  return 3 * 100 * 100 / InterleavedSeconds({chain})[0];
#else
  return 0;
#endif
}

}  // namespace sm4d::bench
