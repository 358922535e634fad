#include <spdlog/spdlog.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <future>
#include <thread>
#include <utility>

#include "common/base/limits.h"
#include "server/engine/gpus.h"
#include "sm4/gpu/engine.h"

namespace sm4d {
namespace {

namespace gpu = sm4::gpu;

// Of the buffer pool: enough for all of a job's workers. Buffers beyond it work
// too, at the cost of a copy.
constexpr size_t kPinnedBytes = 640 * kMebibyte;

// Moves the outputs away from where a failed device may still write.
absl::Status MoveOutputs(Batch& batch) {
  BufferPool::Buffer& buffer = *batch.output_buffer;
  const uint8_t* old = buffer.bytes().data();
  SM4D_RETURN_IF_ERROR(buffer.Abandon());
  if (batch.aborts_if_moved) {
    return Error(Code::kAborted, "a GPU failed while it had this work");
  }
  for (sm4::Job& job : batch.jobs) {
    if (job.output.empty()) continue;
    job.output =
        buffer.bytes().subspan(job.output.data() - old, job.output.size());
  }
  return absl::OkStatus();
}

bool BufferHoldsOutputs(const Batch& batch) {
  const Bytes buffer = batch.output_buffer->bytes();
  return std::ranges::all_of(batch.jobs, [&](const sm4::Job& job) {
    return job.output.empty() ||
           (!std::less()(job.output.data(), buffer.data()) &&
            std::less()(job.output.data(), std::to_address(buffer.end())));
  });
}

// Owns itself until it is finished.
class BatchWork final : public gpu::Work {
 public:
  BatchWork(std::shared_ptr<Batch> batch, bool direct_output, Done done)
      : Work(batch->jobs, direct_output),
        batch_(std::move(batch)),
        exposed_(direct_output),
        done_(std::move(done)) {}

  bool IsWanted() const override { return batch_->urgency.StillWanted().ok(); }

  void Finish(gpu::Outcome outcome) override {
    const std::unique_ptr<BatchWork> self(this);
    absl::Status status;
    if (outcome == gpu::Outcome::kUnwanted) {
      status = batch_->urgency.StillWanted();
      status.Update(absl::CancelledError("cancelled"));
    } else if (outcome != gpu::Outcome::kDone) {
      if (exposed_ && outcome == gpu::Outcome::kAbandoned) {
        status = MoveOutputs(*batch_);
      }
      status.Update(absl::UnavailableError("the GPU failed"));
    }
    done_(std::move(status));
  }

 private:
  const std::shared_ptr<Batch> batch_;
  const bool exposed_;
  Done done_;
};

class GpuEngine : public Engine {
 public:
  GpuEngine(int device, const GpuOptions& options,
            std::shared_ptr<const gpu::PinnedMemory> pinned)
      : pinned_(std::move(pinned)) {
    cudaDeviceProp properties = {.name = "unknown"};
    cudaGetDeviceProperties(&properties, device);
    info_ = {.name = fmt::format("gpu{}", device),
             .description =
                 fmt::format("{}, {}", properties.name, NameOf(options.kernel)),
             .batch_bytes = gpu::EngineOptions().load_bytes};
    const auto report = [name = info_.name](const gpu::Fault& fault) {
      spdlog::error(
          "{} is retired until sm4d restarts: {}; its work reruns on the CPU",
          name, Describe(fault));
    };
    engine_ = gpu::Engine::Open(device, {.kernel = options.kernel,
                                         .backend = options.backend,
                                         .hang_timeout = options.hang_timeout,
                                         .pinned = pinned_,
                                         .on_fault = report});
  }

  const EngineInfo& info() const override { return info_; }

  bool Supports(const sm4::Job& job) const override {
    return engine_->Accepts(job);
  }

  void Submit(std::shared_ptr<Batch> batch, Done done) override {
    const bool direct = batch->output_buffer != nullptr && pinned_ != nullptr &&
                        pinned_->Contains(batch->output_buffer->bytes()) &&
                        BufferHoldsOutputs(*batch);
    engine_->Submit(*new BatchWork(std::move(batch), direct, std::move(done)));
  }

  absl::Status health() const override {
    const auto fault = engine_->fault();
    return fault ? absl::UnavailableError(Describe(*fault)) : absl::OkStatus();
  }

 private:
  const std::shared_ptr<const gpu::PinnedMemory> pinned_;
  EngineInfo info_;
  std::unique_ptr<gpu::Engine> engine_;
};

std::string Explain(cudaError_t error) {
  if (error == cudaErrorInsufficientDriver) {
    return "there is no NVIDIA driver for CUDA 13 (version 580 or later)";
  }
  if (error == cudaErrorNoDevice) return "no CUDA device is visible";
  return Describe(gpu::Fault{gpu::Fault::Kind::kCudaError, error});
}

// On any device that will do it. Memory that one has pinned serves them all.
std::shared_ptr<gpu::PinnedMemory> Pin(int devices) {
  std::shared_ptr<gpu::PinnedMemory> pinned;
  for (int device = 0; device < devices; ++device) {
    cudaError_t error = cudaSetDevice(device);
    if (error == cudaSuccess) {
      error = gpu::PinnedMemory::Create(kPinnedBytes, pinned);
    }
    if (error == cudaSuccess) break;
    spdlog::warn("gpu{} cannot pin the buffer pool: {}", device,
                 Explain(error));
  }
  return pinned;
}

Gpus OpenAll(const GpuOptions& options) {
  int devices = 0;
  cudaError_t error = cudaGetDeviceCount(&devices);
  if (error == cudaSuccess && devices == 0) error = cudaErrorNoDevice;
  if (error != cudaSuccess) return {.why_none = Explain(error)};

  spdlog::info("testing {} GPU{}", devices, devices == 1 ? "" : "s");
  const std::shared_ptr<gpu::PinnedMemory> pinned = Pin(devices);
  std::vector<std::future<std::unique_ptr<GpuEngine>>> opening(devices);
  for (int device = 0; device < devices; ++device) {
    opening[device] = std::async(std::launch::async, [=] {
      return std::make_unique<GpuEngine>(device, options, pinned);
    });
  }

  Gpus gpus;
  bool any_serves = false;
  for (auto& opened : opening) {
    const Engine& engine = *gpus.engines.emplace_back(opened.get());
    const absl::Status health = engine.health();
    any_serves = any_serves || health.ok();
    if (health.ok()) continue;
    gpus.why_none = fmt::format("{} failed its self-test: {}",
                                engine.info().name, MessageOf(health));
    spdlog::error("{}", gpus.why_none);
  }
  if (!any_serves) return gpus;
  gpus.why_none.clear();
  if (pinned) gpus.allocator = MakeArenaAllocator(pinned->bytes(), pinned);
  return gpus;
}

std::atomic<bool> driver_hung = false;

// CUDA's own clean-up at exit, which follows this, would wait for a hung
// device.
void LeaveAtOnceIfHung(int status, void* /*unused*/) {
  if (!driver_hung && !gpu::HasAnyDeviceHung()) return;
  std::fflush(nullptr);
  _exit(status);
}

}  // namespace

// Any call may block, even the first.
Gpus OpenGpus(const GpuOptions& options) {
  std::packaged_task<Gpus(const GpuOptions&)> open(OpenAll);
  std::future<Gpus> gpus = open.get_future();
  std::thread thread(std::move(open), options);
  const bool answered =
      gpus.wait_for(options.patience) == std::future_status::ready;
  answered ? thread.join() : thread.detach();
  on_exit(LeaveAtOnceIfHung, nullptr);
  if (answered) return gpus.get();
  driver_hung = true;
  return {.why_none = "the NVIDIA driver did not answer in time"};
}

}  // namespace sm4d
