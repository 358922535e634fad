#include "sm4/gpu/device_opener.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "cuda/launcher.h"
#include "sm4/wipe.h"

namespace sm4::gpu {
namespace {

constexpr size_t kExtraBytesAJob = 64;

// The device's buffers.
constexpr size_t kInput = 0;
constexpr size_t kFirstResult = 1;
constexpr size_t kSecondResult = 2;

std::optional<Fault> FaultOf(cudaError_t error) {
  if (error == cudaSuccess) return std::nullopt;
  return Fault{Fault::Kind::kCudaError, error};
}

Result OpenOnCpu(Job job) {
  std::vector<uint8_t> plaintext(OutputSize(job));
  job.output = plaintext;
  Run({&job, 1});
  Wipe(plaintext.data(), plaintext.size());
  return job.result;
}

}  // namespace

struct DeviceOpener::State {
  cudaError_t Init(const OpenerOptions& options) {
    checked = options.checked;
    SM4_GPU_TRY(PinnedMemory::Create(options.buffer_bytes, buffer));
    SM4_GPU_TRY(text.Init(3, options.buffer_bytes));
    SM4_GPU_TRY(CreateStream(upload_stream));
    SM4_GPU_TRY(CreateEvent(cudaEventDisableTiming, uploaded));
    SM4_GPU_TRY(
        CreateEvent(cudaEventBlockingSync | cudaEventDisableTiming, done));
    return launcher.Init(
        {.max_jobs = options.max_jobs,
         .max_iv_and_aad_bytes = options.max_jobs * kExtraBytesAJob},
        {.checked = checked});
  }

  // Both computations read one upload, which the tags vouch for.
  bool Load(std::span<const Job> jobs,
            std::span<const Destination> destinations) {
    const uint8_t* const start = buffer->bytes().data();
    device_jobs.assign(jobs.begin(), jobs.end());
    input_bytes = plaintext_bytes = 0;
    for (Job& job : device_jobs) {
      if (job.op != Op::kGcmOpen || !buffer->Contains(job.input)) return false;
      const size_t offset = job.input.data() - start;
      input_bytes = std::max(input_bytes, offset + job.input.size());
      job.input = {text[kInput] + offset, job.input.size()};
      job.output = {text[kFirstResult] + plaintext_bytes, OutputSize(job)};
      plaintext_bytes += job.output.size();
      if (plaintext_bytes > text.pitch() || Validate(job) != Result::kOk) {
        return false;
      }
    }
    const auto fits = [&](const Destination& to) {
      return to.offset <= plaintext_bytes &&
             to.memory.size() <= plaintext_bytes - to.offset;
    };
    return std::ranges::all_of(destinations, fits) &&
           launcher.Load(device_jobs,
                         {.output = text[kSecondResult] - text[kFirstResult]});
  }

  cudaError_t Enqueue(std::span<const Destination> destinations,
                      cudaStream_t stream) {
    uploads.Clear();
    launcher.ListUploads(uploads);
    uploads.Add(text[kInput], buffer->bytes().data(), input_bytes);
    SM4_GPU_TRY(uploads.Enqueue(upload_stream.get()));
    SM4_GPU_TRY(cudaEventRecord(uploaded.get(), upload_stream.get()));
    SM4_GPU_TRY(cudaStreamWaitEvent(stream, uploaded.get(), 0));
    SM4_GPU_TRY(launcher.EnqueueKernels(stream));
    for (const auto& [offset, memory] : destinations) {
      if (memory.empty()) continue;
      SM4_GPU_TRY(cudaMemcpyAsync(memory.data(), text[kFirstResult] + offset,
                                  memory.size(), cudaMemcpyDeviceToDevice,
                                  stream));
      if (!checked) continue;
      SM4_GPU_TRY(launcher.EnqueueCompare(
          memory.data(), text[kSecondResult] + offset, memory.size(), stream));
    }
    SM4_GPU_TRY(launcher.EnqueueReport(stream));
    SM4_GPU_TRY(text.Wipe(plaintext_bytes, stream));
    return cudaEventRecord(done.get(), stream);
  }

  // After an error, wipes what it still can.
  void Scrub(cudaStream_t stream) {
    cudaStreamSynchronize(upload_stream.get());
    launcher.WipeDevice(stream);
    text.Wipe(plaintext_bytes, stream);
    cudaStreamSynchronize(stream);
    launcher.WipeHost();
  }

  bool checked = true;
  std::shared_ptr<PinnedMemory> buffer;
  DeviceBuffers text;
  Stream upload_stream;
  Event uploaded;
  Event done;
  Launcher launcher;
  CopyList uploads;

  std::vector<Job> device_jobs;
  size_t input_bytes = 0;
  size_t plaintext_bytes = 0;
  std::optional<std::span<Job>> in_flight;
};

std::optional<Fault> DeviceOpener::Create(
    const OpenerOptions& options, std::unique_ptr<DeviceOpener>& opener) {
  if (options.buffer_bytes < kTileBytes) return FaultOf(cudaErrorInvalidValue);
  auto state = std::make_unique<State>();
  if (const auto fault = FaultOf(state->Init(options))) return fault;
  std::unique_ptr<DeviceOpener> made(new DeviceOpener(std::move(state)));
  if (const auto fault = made->TestItself()) return fault;
  opener = std::move(made);
  return std::nullopt;
}

// A tag says nothing of the keystream, and a kernel that is wrong on this kind
// of device would be so both times.
std::optional<Fault> DeviceOpener::TestItself() {
  const std::span<uint8_t> sealed =
      buffer().first(std::min<size_t>(buffer().size(), kTileBytes + 100));
  std::vector<uint8_t> plaintext(sealed.size() - kTagBytes);
  std::iota(plaintext.begin(), plaintext.end(), 0);
  const Key key{std::span(plaintext).first<kKeyBytes>()};
  Job job = {.op = Op::kGcmSeal,
             .key = &key,
             .iv = std::span(plaintext).last(kGcmNonceBytes),
             .input = plaintext,
             .output = sealed};
  Run({&job, 1});
  job.op = Op::kGcmOpen;
  job.input = sealed;

  DeviceBytes opened;
  cudaStream_t stream = state_->upload_stream.get();
  const auto enqueue = [&] {
    SM4_GPU_TRY(Allocate(plaintext.size(), opened));
    const Destination all = {0, {opened.get(), plaintext.size()}};
    return Enqueue({&job, 1}, {&all, 1}, stream);
  };
  const auto download = [&] {
    SM4_GPU_TRY(cudaMemcpyAsync(sealed.data(), opened.get(), plaintext.size(),
                                cudaMemcpyDeviceToHost, stream));
    return cudaStreamSynchronize(stream);
  };
  if (const auto fault = FaultOf(enqueue())) return fault;
  if (const auto fault = Finish()) return fault;
  if (const auto fault = FaultOf(download())) return fault;
  if (std::ranges::equal(plaintext, sealed.first(plaintext.size()))) {
    return std::nullopt;
  }
  return Fault{Fault::Kind::kMismatch};
}

DeviceOpener::DeviceOpener(std::unique_ptr<State> state)
    : state_(std::move(state)) {}

DeviceOpener::~DeviceOpener() {
  if (state_->in_flight) cudaEventSynchronize(state_->done.get());
}

std::span<uint8_t> DeviceOpener::buffer() const {
  return state_->buffer->bytes();
}

cudaError_t DeviceOpener::Enqueue(std::span<Job> jobs,
                                  std::span<const Destination> destinations,
                                  cudaStream_t stream) {
  if (state_->in_flight) return cudaErrorIllegalState;
  for (Job& job : jobs) job.result = Result::kNotRun;
  if (!state_->Load(jobs, destinations)) return cudaErrorInvalidValue;
  const cudaError_t error = state_->Enqueue(destinations, stream);
  if (error == cudaSuccess) {
    state_->in_flight = jobs;
  } else {
    state_->Scrub(stream);
  }
  return error;
}

std::optional<Fault> DeviceOpener::Finish() {
  State& state = *state_;
  if (!state.in_flight) return std::nullopt;
  const std::span<Job> jobs = *std::exchange(state.in_flight, std::nullopt);
  if (const auto fault = FaultOf(cudaEventSynchronize(state.done.get()))) {
    state.launcher.WipeHost();
    return fault;
  }
  if (!state.launcher.Collect(state.device_jobs)) {
    return Fault{Fault::Kind::kFailedCheck};
  }
  for (size_t i = 0; i < jobs.size(); ++i) {
    const Result result = state.device_jobs[i].result;
    if (result != Result::kOk && result != OpenOnCpu(jobs[i])) {
      return Fault{Fault::Kind::kMismatch};
    }
    jobs[i].result = result;
  }
  return std::nullopt;
}

}  // namespace sm4::gpu
