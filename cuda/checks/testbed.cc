#include "cuda/checks/testbed.h"

#include <algorithm>
#include <chrono>
#include <random>

#include "cuda/checks/must.h"

namespace sm4::gpu::checks {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;

double Seconds(const auto& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

size_t OutputBytesOf(Shape shape) {
  const size_t tags = shape.bytes / shape.job_bytes * kTagBytes;
  return shape.bytes + (shape.op == Op::kGcmSeal ? tags : 0);
}

}  // namespace

Testbed::Testbed(const Backend& backend, size_t room_bytes)
    : backend_(backend),
      room_bytes_(room_bytes),
      ivs_(room_bytes / kRowBytes + kTileBytes) {
  Must(PinnedMemory::Create(2 * room_bytes, pinned_));
  Must(Allocate(2 * room_bytes, device_));
  for (Stream& stream : streams_) Must(CreateStream(stream));
  for (Event& event : events_) Must(CreateEvent(0, event));
  std::mt19937_64 random(std::random_device{}());
  std::ranges::generate(ivs_, std::ref(random));
  const Key key{std::span(ivs_).first<kKeyBytes>()};
  const std::span input(host(), room_bytes);
  Job noise = {.key = &key, .iv = key.bytes(), .input = input, .output = input};
  Run(backend, {&noise, 1});
  Upload();
}

Timed Testbed::OnDevice(Shape shape, KernelChoice kernel, Variant variant,
                        bool cipher_only) {
  PrepareInput(shape);
  if (cipher_only) variant.around_cipher = {event(0), event(1)};
  auto launcher = std::make_shared<Launcher>();
  std::vector<Job> jobs = Jobs(shape, device_.get());
  Must(launcher->Init({kernel, jobs.size(), 16 * jobs.size()}, variant));
  Timed run = [=, this]() mutable {
    Must(launcher->Load(jobs));
    Must(cudaEventRecord(event(0), stream(0)));
    Must(launcher->Enqueue(stream(0)));
    if (!cipher_only) Must(cudaEventRecord(event(1), stream(0)));
    Must(cudaStreamSynchronize(stream(0)));
    Must(launcher->Collect(jobs));
    float milliseconds = 0;
    Must(cudaEventElapsedTime(&milliseconds, event(0), event(1)));
    return milliseconds / 1e3;
  };

  const size_t size = OutputBytesOf(shape);
  uint8_t* const output = device_.get() + room_bytes_;
  Must(cudaMemsetAsync(output, 0xa5, size, stream(0)));
  run();
  Must(cudaMemcpyAsync(host() + room_bytes_, output, size,
                       cudaMemcpyDeviceToHost, stream(0)));
  Must(cudaStreamSynchronize(stream(0)));
  Verify(shape);
  return run;
}

Timed Testbed::ByEngine(Shape shape, EngineOptions options, bool pinned) {
  PrepareInput(shape);
  options.backend = &backend_;
  options.hang_timeout = std::chrono::minutes(1);
  if (pinned) options.pinned = pinned_;
  // The CPU repeats each lane's first loads, which says nothing of the rest.
  const size_t warm_ups =
      shape.bytes < options.load_bytes && shape.bytes < room_bytes_ / 64
          ? 4 * options.lanes
          : 1;
  const std::shared_ptr engine = Engine::Open(0, std::move(options));
  Timed run = [engine, jobs = Jobs(shape, host())]() mutable {
    return Seconds([&] { MustRun(*engine, jobs); });
  };
  std::fill_n(host() + room_bytes_, OutputBytesOf(shape), 0xa5);
  for (size_t i = 0; i < warm_ups; ++i) run();
  Verify(shape);
  return run;
}

Timed Testbed::ByCpu(Shape shape) {
  return [this, jobs = Jobs(shape, host())]() mutable {
    return Seconds([&] { Run(backend_, jobs); });
  };
}

Timed Testbed::CopyBothWays(size_t bytes) {
  return [this, bytes] {
    return Seconds([&] {
      Must(cudaMemcpyAsync(device_.get(), host(), bytes, cudaMemcpyHostToDevice,
                           stream(0)));
      Must(cudaMemcpyAsync(host() + room_bytes_, device_.get() + room_bytes_,
                           bytes, cudaMemcpyDeviceToHost, stream(1)));
      Must(cudaStreamSynchronize(stream(0)));
      Must(cudaStreamSynchronize(stream(1)));
    });
  };
}

void Testbed::Upload() {
  Must(cudaMemcpyAsync(device_.get(), host(), room_bytes_,
                       cudaMemcpyHostToDevice, stream(0)));
  Must(cudaStreamSynchronize(stream(0)));
}

std::vector<Job> Testbed::Jobs(Shape shape, uint8_t* base) {
  while (keys_.size() <= shape.keys) {
    keys_.emplace_back(std::span(ivs_).subspan(keys_.size()).first<16>());
  }
  std::vector<Job> jobs(shape.bytes / shape.job_bytes);
  const size_t in_size =
      shape.job_bytes + (shape.op == Op::kGcmOpen ? kTagBytes : 0);
  for (size_t i = 0; Job& job : jobs) {
    job = {.op = shape.op,
           .key = &keys_[i % shape.keys],
           .iv = std::span(ivs_).subspan(i, IsGcm(shape.op) ? 12 : 16),
           .input = {base + i * in_size, in_size},
           .tweak_key = &keys_[shape.keys]};
    job.output = {base + room_bytes_ + i * OutputSize(job), OutputSize(job)};
    ++i;
  }
  return jobs;
}

// Opening needs ciphertext, which serves the other cases as well as noise does.
void Testbed::PrepareInput(Shape shape) {
  if (shape.op != Op::kGcmOpen) return;
  shape.op = Op::kGcmSeal;
  ByCpu(shape)();
  std::copy_n(host() + room_bytes_, OutputBytesOf(shape), host());
  Upload();
}

// Of a long CTR Job, a part of each megabyte. Of others, all.
void Testbed::Verify(Shape shape) {
  std::vector<uint8_t> expected;
  for (const Job& whole : Jobs(shape, host())) {
    const size_t size = whole.input.size();
    const bool sampled = shape.op == Op::kCtr && size % kMebibyte == 0;
    for (size_t at = 0; at < size; at += sampled ? kMebibyte : size) {
      Job job = whole;
      if (sampled) {
        job.offset = at + at / kMebibyte % 64 * kTileBytes;
        job.input = job.input.subspan(job.offset, kTileBytes);
      }
      expected.resize(OutputSize(job));
      job.output = expected;
      Run(backend_, {&job, 1});
      if (job.result != Result::kOk ||
          !std::equal(expected.begin(), expected.end(),
                      &whole.output[job.offset])) {
        throw std::runtime_error("the GPU's output differs from the CPU's");
      }
    }
  }
}

}  // namespace sm4::gpu::checks
