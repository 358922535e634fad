// It uses only the standard library and CUDA, since cuda/check builds it too.

#include <algorithm>
#include <chrono>
#include <deque>
#include <random>

#include "bench/suites.h"
#include "cuda/checks/must.h"
#include "cuda/launcher.h"

namespace sm4d::bench {
namespace {

using sm4::Job;
using sm4::Op;
using sm4::gpu::EumTable;
using sm4::gpu::KernelChoice;
using sm4::gpu::checks::Must;

constexpr size_t kBytes = size_t{1} << 30;
constexpr size_t kChunkBytes = 16384;
constexpr size_t kMebibyte = size_t{1} << 20;
// The largest grid of Eum et al., at a block for each thread.
constexpr size_t kRoomBytes = size_t{128} * 1024 * 1024 * 16;
constexpr int kRuns = 9;

struct Shape {
  Op op = Op::kCtr;
  size_t job_bytes = kBytes;
  size_t keys = 1;
  size_t bytes = kBytes;
};

// Each Job takes room on the device, so there are fewer bytes of these.
constexpr Shape kSmallSectors = {Op::kXtsGbEncrypt, 512, 1, kBytes / 4};
constexpr Shape kLargeSectors = {Op::kXtsGbEncrypt, 4096};
constexpr Shape kCbcPieces = {Op::kCbcDecrypt, kMebibyte};

// Runs once, and returns the seconds that it took.
using Timed = std::function<double()>;

// In GB/s, each the median of runs that take turns, after one to warm up.
std::vector<double> Rates(size_t bytes, const std::vector<Timed>& sides) {
  std::vector<std::vector<double>> samples(sides.size());
  for (int run = 0; run <= kRuns; ++run) {
    for (size_t i = 0; i < sides.size(); ++i) {
      const double seconds = sides[i]();
      if (run > 0) samples[i].push_back(bytes / seconds / 1e9);
    }
  }
  std::vector<double> rates(sides.size());
  std::ranges::transform(samples, rates.begin(), Median);
  return rates;
}

double Seconds(const auto& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

// Random input, and room for output, both pinned and on the device.
class GpuBed {
 public:
  explicit GpuBed(const sm4::Backend& backend) : backend_(backend) {
    Must(sm4::gpu::PinnedMemory::Create(2 * kRoomBytes, pinned_));
    Must(Allocate(2 * kRoomBytes, device_));
    for (auto& stream : streams_) Must(CreateStream(stream));
    for (auto& event : events_) Must(CreateEvent(0, event));
    std::mt19937_64 random(std::random_device{}());
    auto* words = reinterpret_cast<uint64_t*>(host());
    std::generate_n(words, kRoomBytes / 8, std::ref(random));
    std::ranges::generate(ivs_, std::ref(random));
    Upload();
  }

  // Plan, kernels and wiping, from the first byte of the Jobs being sent to the
  // device to the last result coming back. Or else the cipher's kernel alone.
  Timed OnDevice(Shape shape, KernelChoice kernel,
                 sm4::gpu::Variant variant = {}, bool cipher_only = false) {
    if (shape.op == Op::kGcmOpen) SealInput(shape);
    if (cipher_only) variant.around_cipher = {event(0), event(1)};
    auto launcher = std::make_shared<sm4::gpu::Launcher>();
    std::vector<Job> jobs = Jobs(shape, device_.get());
    Must(launcher->Init({kernel, jobs.size(), 16 * jobs.size()}, variant));
    Timed run = [=, this]() mutable {
      Must(launcher->Load(jobs) ? cudaSuccess : cudaErrorInvalidValue);
      Must(cudaEventRecord(event(0), stream(0)));
      Must(launcher->Enqueue(stream(0)));
      if (!cipher_only) Must(cudaEventRecord(event(1), stream(0)));
      Must(cudaStreamSynchronize(stream(0)));
      launcher->Collect(jobs);
      float milliseconds = 0;
      Must(cudaEventElapsedTime(&milliseconds, event(0), event(1)));
      return milliseconds / 1e3;
    };

    const size_t span = SpanOf(shape);
    Must(cudaMemsetAsync(device_.get() + kRoomBytes, 0xa5, span, stream(0)));
    run();
    Copy(host() + kRoomBytes, device_.get() + kRoomBytes, span,
         cudaMemcpyDeviceToHost, 0);
    Must(cudaStreamSynchronize(stream(0)));
    Verify(shape);
    return run;
  }

  Timed ByEngine(Shape shape, bool pinned) {
    const std::shared_ptr engine =
        sm4::gpu::Engine::Open(0, {.pinned = pinned ? pinned_ : nullptr});
    Timed run = [engine, jobs = Jobs(shape, host())]() mutable {
      return Seconds([&] { sm4::gpu::checks::MustRun(*engine, jobs); });
    };
    std::fill_n(host() + kRoomBytes, SpanOf(shape), 0xa5);
    run();
    Verify(shape);
    return run;
  }

  Timed ByCpu(Shape shape) {
    return [this, jobs = Jobs(shape, host())]() mutable {
      return Seconds([&] { sm4::Run(backend_, jobs); });
    };
  }

  Timed CopyBothWays() {
    return [this] {
      return Seconds([this] {
        Copy(device_.get(), host(), kBytes, cudaMemcpyHostToDevice, 0);
        Copy(host() + kRoomBytes, device_.get() + kRoomBytes, kBytes,
             cudaMemcpyDeviceToHost, 1);
        Must(cudaStreamSynchronize(stream(0)));
        Must(cudaStreamSynchronize(stream(1)));
      });
    };
  }

 private:
  uint8_t* host() const { return pinned_->bytes().data(); }
  cudaStream_t stream(int i) const { return streams_[i].get(); }
  cudaEvent_t event(int i) const { return events_[i].get(); }

  void Copy(void* to, const void* from, size_t size, cudaMemcpyKind kind,
            int i) {
    Must(cudaMemcpyAsync(to, from, size, kind, stream(i)));
  }

  void Upload() {
    Copy(device_.get(), host(), kRoomBytes, cudaMemcpyHostToDevice, 0);
    Must(cudaStreamSynchronize(stream(0)));
  }

  std::vector<Job> Jobs(Shape shape, uint8_t* base) {
    while (keys_.size() <= shape.keys) {
      keys_.emplace_back(std::span(ivs_).subspan(keys_.size()).first<16>());
    }
    std::vector<Job> jobs(shape.bytes / shape.job_bytes);
    const size_t in_size =
        shape.job_bytes + (shape.op == Op::kGcmOpen ? 16 : 0);
    for (size_t i = 0; Job& job : jobs) {
      job = {
          .op = shape.op,
          .key = &keys_[i % shape.keys],
          .iv = std::span(ivs_).subspan(i, sm4::gpu::IsGcm(shape.op) ? 12 : 16),
          .input = {base + i * in_size, in_size},
          .tweak_key = &keys_[shape.keys]};
      job.output = {base + kRoomBytes + i * OutputSize(job), OutputSize(job)};
      ++i;
    }
    return jobs;
  }

  static size_t SpanOf(Shape shape) {
    const size_t tags = shape.bytes / shape.job_bytes * 16;
    return shape.bytes + (shape.op == Op::kGcmSeal ? tags : 0);
  }

  // Ciphertext serves the other cases as well as noise does.
  void SealInput(Shape shape) {
    shape.op = Op::kGcmSeal;
    ByCpu(shape)();
    std::copy_n(host() + kRoomBytes, SpanOf(shape), host());
    Upload();
  }

  // Of a long CTR Job, a part of each megabyte. Of others, all.
  void Verify(Shape shape) {
    std::vector<uint8_t> expected;
    for (const Job& whole : Jobs(shape, host())) {
      const size_t size = whole.input.size();
      const bool sampled = shape.op == Op::kCtr && size % (1 << 20) == 0;
      for (size_t at = 0; at < size; at += sampled ? 1 << 20 : size) {
        Job job = whole;
        if (sampled) {
          job.offset = at + (at >> 20) % 64 * kChunkBytes;
          job.input = job.input.subspan(job.offset, kChunkBytes);
        }
        expected.resize(OutputSize(job));
        job.output = expected;
        sm4::Run(backend_, {&job, 1});
        if (job.result != sm4::Result::kOk ||
            !std::equal(expected.begin(), expected.end(),
                        &whole.output[job.offset])) {
          throw std::runtime_error("the GPU's output differs from the CPU's");
        }
      }
    }
  }

  const sm4::Backend& backend_;
  std::shared_ptr<sm4::gpu::PinnedMemory> pinned_;
  sm4::gpu::DeviceBytes device_;
  sm4::gpu::Stream streams_[2];
  sm4::gpu::Event events_[2];
  // Keys and IVs are windows on this.
  std::vector<uint8_t> ivs_ = std::vector<uint8_t>(kBytes / 512 + 16);
  std::deque<sm4::Key> keys_;
};

void MeasureKernels(GpuBed& testbed, const Report& report) {
  using enum KernelChoice;
  const struct {
    std::string name;
    Shape shape;
    KernelChoice kernel;
    std::optional<double> target;
    sm4::gpu::Variant variant;
  } cases[] = {
      {"ctr/bitsliced", {}, kBitsliced, 330},
      {"ctr/s-table", {}, kSTable},
      {"ctr/t-table", {}, kTTable, 700},
      {"ctr/t-table-64k", {}, kTTable, {}, {.small_tables = true}},
      {"gcm/bitsliced", {Op::kGcmSeal}, kBitsliced, 220},
      {"gcm/t-table", {Op::kGcmSeal}, kTTable},
      {"gcm-open/bitsliced", {Op::kGcmOpen}, kBitsliced, 220},
      {"gcm-16k/bitsliced", {Op::kGcmSeal, kChunkBytes}, kBitsliced},
      {"gcm-16k-1000keys/bitsliced",
       {Op::kGcmSeal, kChunkBytes, 1000},
       kBitsliced},
      {"gcm-4k/bitsliced", {Op::kGcmSeal, 4096}, kBitsliced},
      {"xts-gb-512/bitsliced", kSmallSectors, kBitsliced},
      {"xts-gb-4k/bitsliced", kLargeSectors, kBitsliced, 250},
      {"xts-ieee-4k/bitsliced", {Op::kXtsIeeeDecrypt, 4096}, kBitsliced, 250},
      {"xts-ieee-16m/bitsliced",
       {Op::kXtsIeeeEncrypt, sm4::kMaxXtsBytes},
       kBitsliced},
      {"cbc-1m/bitsliced", kCbcPieces, kBitsliced, 300},
      {"ecb/bitsliced", {Op::kEcbDecrypt}, kBitsliced}};
  for (const auto& [name, shape, kernel, target, variant] : cases) {
    if (!report.Wants(name)) continue;
    const auto rates =
        Rates(shape.bytes, {testbed.OnDevice(shape, kernel, variant)});
    report.Add(
        {.name = name, .ours = rates[0], .unit = "GB/s", .target = target});
  }
  if (!report.Wants("ctr/t-over-s")) return;
  const auto rates = Rates(
      kBytes, {testbed.OnDevice({}, kTTable), testbed.OnDevice({}, kSTable)});
  report.Add(
      {"ctr/t-over-s", rates[0], "GB/s", rates[1], "s-table", false, 1.8});
}

void MeasureHostToHost(GpuBed& testbed, const Report& report) {
  const Shape chunks = {Op::kGcmSeal, kChunkBytes};
  for (const auto& [name, shape, pinned] :
       {std::tuple{"host/ctr", Shape{}, true},
        {"host/gcm-16k", chunks, true},
        {"host/gcm-16k-unpinned", chunks, false},
        {"host/xts-4k", kLargeSectors, true},
        {"host/cbc-1m", kCbcPieces, true}}) {
    if (!report.Wants(name)) continue;
    const auto rates = Rates(
        kBytes, {testbed.ByEngine(shape, pinned), testbed.CopyBothWays()});
    report.Add({name, rates[0], "GB/s", rates[1], "a plain two-way copy", false,
                pinned ? std::optional(0.85) : std::nullopt});
  }
  if (const char* name = "host/xts-512"; report.Wants(name)) {
    const auto rates = Rates(
        kSmallSectors.bytes,
        {testbed.ByEngine(kSmallSectors, true), testbed.ByCpu(kSmallSectors)});
    report.Add({name, rates[0], "GB/s", rates[1], "one core"});
  }
  for (const size_t kibibytes : {64, 256, 1024, 4096}) {
    const std::string name = std::format("host/one-batch-{}k", kibibytes);
    if (!report.Wants(name)) continue;
    const Shape shape = {Op::kGcmSeal, kChunkBytes, 1, kibibytes * 1024};
    const auto rates = Rates(
        shape.bytes, {testbed.ByEngine(shape, true), testbed.ByCpu(shape)});
    report.Add({name, rates[0], "GB/s", rates[1], "one core"});
  }
}

// As in their paper: the kernel alone, with one block for each thread.
void RepeatEum(GpuBed& testbed, const Report& report) {
  for (uint32_t grid = 8; grid <= 128; grid *= 2) {
    for (uint32_t threads = 32; threads <= 1024; threads *= 2) {
      const std::string prefix = std::format("eum/{}kx{}/", grid, threads);
      if (!report.Wants(prefix + "shared-s") &&
          !report.Wants(prefix + "global-t")) {
        continue;
      }
      const size_t bytes = size_t{grid} * 1024 * threads * 16;
      const auto side = [&](EumTable table) {
        return testbed.OnDevice(
            {.job_bytes = bytes, .bytes = bytes}, KernelChoice::kSTable,
            {.eum_table = table, .blocks = grid * 1024, .threads = threads},
            /*cipher_only=*/true);
      };
      const auto rates =
          Rates(bytes, {side(EumTable::kSharedS), side(EumTable::kGlobalT),
                        side(EumTable::kGlobalS)});
      report.Add({prefix + "shared-s", rates[0], "GB/s", rates[2], "global-s"});
      report.Add({prefix + "global-t", rates[1], "GB/s", rates[2], "global-s"});
    }
  }
}

}  // namespace

void RunGpuSuite(const sm4::Backend& backend, const Report& report) {
  cudaDeviceProp device = {};
  if (const cudaError_t error = cudaGetDeviceProperties(&device, 0)) {
    throw std::runtime_error(std::string("there is no GPU to measure: ") +
                             cudaGetErrorString(error));
  }
  report.Note(std::format("{}, {} multiprocessors; the CPU runs {}",
                          device.name, device.multiProcessorCount,
                          backend.name));
  report.PrintHeading();
  GpuBed testbed(backend);
  MeasureKernels(testbed, report);
  MeasureHostToHost(testbed, report);
  RepeatEum(testbed, report);
}

}  // namespace sm4d::bench
