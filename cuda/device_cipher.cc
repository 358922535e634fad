#include "sm4/gpu/device_cipher.h"

#include <optional>
#include <tuple>
#include <utility>

#include "cuda/launcher.h"

namespace sm4::gpu {

struct DeviceCipher::State {
  Launcher launcher;
  Event done;
  std::optional<std::span<Job>> in_flight;
};

cudaError_t DeviceCipher::Create(const CipherOptions& options,
                                 std::unique_ptr<DeviceCipher>& cipher) {
  auto state = std::make_unique<State>();
  SM4_GPU_TRY(state->launcher.Init(options));
  SM4_GPU_TRY(CreateEvent(cudaEventDisableTiming, state->done));
  cipher.reset(new DeviceCipher(std::move(state)));
  return cudaSuccess;
}

DeviceCipher::DeviceCipher(std::unique_ptr<State> state)
    : state_(std::move(state)) {}

DeviceCipher::~DeviceCipher() {
  if (state_->in_flight) cudaEventSynchronize(state_->done.get());
}

cudaError_t DeviceCipher::Enqueue(std::span<Job> jobs, cudaStream_t stream) {
  Launcher& launcher = state_->launcher;
  if (state_->in_flight) return cudaErrorIllegalState;
  for (Job& job : jobs) job.result = Result::kNotRun;
  if (!launcher.Load(jobs)) return cudaErrorInvalidValue;
  cudaError_t error = launcher.Enqueue(stream);
  if (error == cudaSuccess) error = cudaEventRecord(state_->done.get(), stream);
  if (error == cudaSuccess) {
    state_->in_flight = jobs;
    return cudaSuccess;
  }
  launcher.WipeDevice(stream);
  cudaStreamSynchronize(stream);
  launcher.WipeHost();
  return error;
}

cudaError_t DeviceCipher::Finish() {
  if (!state_->in_flight) return cudaSuccess;
  const std::span<Job> jobs = *std::exchange(state_->in_flight, std::nullopt);
  const cudaError_t error = cudaEventSynchronize(state_->done.get());
  // With no check to fail, collecting succeeds.
  if (error == cudaSuccess) std::ignore = state_->launcher.Collect(jobs);
  state_->launcher.WipeHost();
  return error;
}

}  // namespace sm4::gpu
