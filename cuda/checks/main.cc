// What cuda/check runs on a GPU.
//
//   gpu_check compare SCALE             every comparison on every device
//   gpu_check bench BYTES RUNS PATTERN  the cases that match, as JSON lines

#include <regex>

#include "cuda/checks/comparisons.h"
#include "cuda/checks/must.h"
#include "cuda/checks/speeds.h"

namespace sm4::gpu::checks {
namespace {

void CompareAll(size_t scale) {
  int devices = 0;
  Must(cudaGetDeviceCount(&devices));
  for (int device = 0; device < devices; ++device) {
    Must(cudaSetDevice(device));
    for (const Road& road : Roads()) {
      std::cout << "GPU " << device << ", " << road.name << ":";
      for (const Scenario& scenario : Scenarios(scale)) {
        std::cout << ' ' << scenario.name << std::flush;
        Compare(scenario, road, [](Job& job) { Run({&job, 1}); });
      }
      std::cout << ": ok\n";
    }
    ShowThatTheCheckCanFail();
    std::cout << "GPU " << device << " notices a spoiled download: ok\n";
  }
}

// As `sm4bench --json` does. No name needs escaping.
void Print(const Speed& speed) {
  std::cout << std::format(R"({{"case": "{}", "ours": {}, "unit": "GB/s")",
                           speed.name, speed.ours);
  const double figure = speed.ours / speed.baseline.value_or(1);
  if (speed.baseline) {
    std::cout << std::format(
        R"(, "baseline": {}, "baseline_name": "{}", "ratio": {})",
        *speed.baseline, speed.baseline_name, figure);
  }
  if (speed.target) {
    std::cout << std::format(R"(, "target": {}, "met": {})", *speed.target,
                             figure >= *speed.target);
  }
  std::cout << "}\n" << std::flush;
}

int Main(std::span<const std::string> words) {
  if (words.size() == 2 && words[0] == "compare") {
    CompareAll(std::stoul(words[1]));
  } else if (words.size() == 4 && words[0] == "bench") {
    std::cout << "note: " << DescribeHardware(BestBackend()) << '\n';
    const std::regex pattern(words[3]);
    MeasureSpeeds({.bytes = std::stoul(words[1]),
                   .runs = std::stoi(words[2]),
                   .wants =
                       [&](const std::string& name) {
                         return std::regex_search(name, pattern);
                       },
                   .report = Print});
  } else {
    throw std::runtime_error(
        "give `compare SCALE` or `bench BYTES RUNS PATTERN`");
  }
  return 0;
}

}  // namespace
}  // namespace sm4::gpu::checks

int main(int argc, char** argv) {
  return sm4::gpu::checks::RunMain("gpu_check", sm4::gpu::checks::Main, argc,
                                   argv);
}
