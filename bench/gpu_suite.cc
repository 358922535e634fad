#include "bench/suites.h"
#include "cuda/checks/speeds.h"

namespace sm4d::bench {

void RunGpuSuite(const sm4::Backend& backend, const Report& report) {
  namespace checks = sm4::gpu::checks;
  report.Note(checks::DescribeHardware(backend));
  report.PrintHeading();
  checks::MeasureSpeeds(
      {.backend = &backend,
       .wants = [&](const std::string& name) { return report.Wants(name); },
       .report =
           [&](const checks::Speed& speed) {
             report.Add({.name = speed.name,
                         .ours = speed.ours,
                         .unit = "GB/s",
                         .baseline = speed.baseline,
                         .baseline_name = speed.baseline_name,
                         .target = speed.target});
           }});
}

}  // namespace sm4d::bench
