// The machine's GPUs, as engines. gpus_cuda.cc or gpus_absent.cc implements
// this, and the rest of the server knows nothing of CUDA.

#ifndef SERVER_ENGINE_GPUS_H_
#define SERVER_ENGINE_GPUS_H_

#include <memory>
#include <string>
#include <vector>

#include "server/engine/engine.h"
#include "sm4/backend.h"
#include "sm4/gpu/kernel_choice.h"

namespace sm4d {

struct Gpus {
  // One for each visible device. Any that failed its self-test is retired.
  std::vector<std::unique_ptr<Engine>> engines;
  // For the buffer pool: memory that the devices can reach directly.
  std::unique_ptr<Allocator> allocator = MakePageAllocator();
  // Why no engine is in service. Empty if one is.
  std::string why_none = "--gpu is off";
};

struct GpuOptions {
  sm4::gpu::KernelChoice kernel = sm4::gpu::KernelChoice::kBitsliced;
  // Expands the keys, and is what the devices are compared with.
  const sm4::Backend* backend = &sm4::BestBackend();
  // For one load, in service.
  std::chrono::seconds hang_timeout{5};
  // For the driver and all the self-tests.
  std::chrono::milliseconds patience = std::chrono::seconds(90);
};

Gpus OpenGpus(const GpuOptions& options);

}  // namespace sm4d

#endif  // SERVER_ENGINE_GPUS_H_
