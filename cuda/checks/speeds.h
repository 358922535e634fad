// Measures the first GPU, and checks the output of all that it times.

#ifndef CUDA_CHECKS_SPEEDS_H_
#define CUDA_CHECKS_SPEEDS_H_

#include <functional>
#include <optional>
#include <string>

#include "sm4/backend.h"

namespace sm4::gpu::checks {

// In GB/s.
struct Speed {
  std::string name;
  double ours;
  // The least ratio wanted or, with no baseline, the least speed.
  std::optional<double> target;
  std::optional<double> baseline;
  std::string baseline_name;
};

struct SpeedOptions {
  const Backend* backend = &BestBackend();
  // For one run of a case: a power of two, from 64 KiB. It takes four times
  // this pinned, and as much on the device.
  size_t bytes = size_t{1} << 30;
  int runs = 9;
  std::function<bool(const std::string& name)> wants;
  std::function<void(const Speed&)> report;
};

// The device and the CPU's backend, in words.
std::string DescribeHardware(const Backend& backend);

void MeasureSpeeds(const SpeedOptions& options);

}  // namespace sm4::gpu::checks

#endif  // CUDA_CHECKS_SPEEDS_H_
