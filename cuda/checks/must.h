#ifndef CUDA_CHECKS_MUST_H_
#define CUDA_CHECKS_MUST_H_

#include <format>
#include <source_location>
#include <stdexcept>

#include "sm4/gpu/engine.h"

namespace sm4::gpu::checks {

inline void Must(cudaError_t error,
                 std::source_location at = std::source_location::current()) {
  if (error == cudaSuccess) return;
  throw std::runtime_error(std::format(
      "{}, on line {} of {}", Describe({Fault::Kind::kCudaError, error}),
      at.line(), at.function_name()));
}

inline void MustRun(Engine& engine, std::span<Job> jobs) {
  if (engine.Run(jobs) == Outcome::kDone) return;
  throw std::runtime_error("the device failed: " + Describe(*engine.fault()));
}

}  // namespace sm4::gpu::checks

#endif  // CUDA_CHECKS_MUST_H_
