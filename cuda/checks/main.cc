// What cuda/check runs on a real GPU.
//
//   gpu_check compare SCALE    every comparison on every device, against libsm4
//   gpu_check bench [FILTER]   as `sm4bench gpu`

#include <iostream>

#include "bench/suites.h"
#include "cuda/checks/comparisons.h"
#include "cuda/checks/must.h"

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
  }
}

int Main(std::span<const std::string> arguments) {
  if (arguments.size() == 2 && arguments[0] == "compare") {
    CompareAll(std::stoul(arguments[1]));
  } else if (!arguments.empty() && arguments[0] == "bench") {
    sm4d::bench::RunGpuSuite(
        BestBackend(), {nullptr, arguments.size() > 1 ? arguments[1] : ""});
  } else {
    std::cerr << "usage: gpu_check compare SCALE | bench [FILTER]\n";
    return 2;
  }
  return 0;
}

}  // namespace
}  // namespace sm4::gpu::checks

int main(int argc, char** argv) {
  try {
    return sm4::gpu::checks::Main(
        std::vector<std::string>(argv + 1, argv + argc));
  } catch (const std::exception& error) {
    std::cerr << "\ngpu_check: " << error.what() << '\n';
    return 1;
  }
}
