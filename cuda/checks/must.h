// In checks and benchmarks, errors are thrown.

#ifndef CUDA_CHECKS_MUST_H_
#define CUDA_CHECKS_MUST_H_

#include <format>
#include <iostream>
#include <source_location>
#include <stdexcept>
#include <vector>

#include "sm4/gpu/engine.h"

namespace sm4::gpu::checks {

inline void Must(const std::optional<Fault>& fault,
                 std::source_location at = std::source_location::current()) {
  if (!fault) return;
  throw std::runtime_error(std::format("{}, on line {} of {}", Describe(*fault),
                                       at.line(), at.function_name()));
}

inline void Must(cudaError_t error,
                 std::source_location at = std::source_location::current()) {
  if (error != cudaSuccess) Must(Fault{Fault::Kind::kCudaError, error}, at);
}

inline void Must(bool succeeded,
                 std::source_location at = std::source_location::current()) {
  Must(succeeded ? cudaSuccess : cudaErrorInvalidValue, at);
}

inline void MustRun(Engine& engine, std::span<Job> jobs) {
  if (engine.Run(jobs) == Outcome::kDone) return;
  throw std::runtime_error("the device failed: " + Describe(*engine.fault()));
}

// Gives `main` the arguments, and prints what it throws.
inline int RunMain(const char* name, int (*main)(std::span<const std::string>),
                   int argc, char** argv) {
  try {
    return main(std::vector<std::string>(argv + 1, argv + argc));
  } catch (const std::exception& error) {
    std::cerr << name << ": " << error.what() << '\n';
    return 1;
  }
}

}  // namespace sm4::gpu::checks

#endif  // CUDA_CHECKS_MUST_H_
