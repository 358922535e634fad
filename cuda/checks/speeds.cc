#include "cuda/checks/speeds.h"

#include <algorithm>

#include "cuda/checks/must.h"
#include "cuda/checks/testbed.h"

namespace sm4::gpu::checks {
namespace {

using enum KernelChoice;
using enum Op;

constexpr size_t kChunkBytes = 16384;
constexpr size_t kMebibyte = size_t{1} << 20;
constexpr size_t kFullBytes = size_t{1} << 30;

class Speeds {
 public:
  // The largest grid of Eum et al., at a block for each thread, takes twice the
  // bytes.
  explicit Speeds(const SpeedOptions& options)
      : options_(options), testbed_(*options.backend, 2 * options.bytes) {}

  void MeasureKernels() {
    const struct {
      std::string name;
      Shape shape;
      KernelChoice kernel;
      std::optional<double> target;
      Variant variant;
    } cases[] = {
        {"ctr/bitsliced", Cut(kCtr), kBitsliced, 330},
        {"ctr/s-table", Cut(kCtr), kSTable},
        {"ctr/t-table", Cut(kCtr), kTTable, 700},
        {"ctr/t-table-64k", Cut(kCtr), kTTable, {}, {.small_tables = true}},
        {"gcm/bitsliced", Cut(kGcmSeal), kBitsliced, 220},
        {"gcm/t-table", Cut(kGcmSeal), kTTable},
        {"gcm-open/bitsliced", Cut(kGcmOpen), kBitsliced, 220},
        {"gcm-16k/bitsliced", Cut(kGcmSeal, kChunkBytes), kBitsliced},
        {"gcm-16k-1000keys/bitsliced", Cut(kGcmSeal, kChunkBytes, 1000),
         kBitsliced},
        {"gcm-4k/bitsliced", Cut(kGcmSeal, 4096), kBitsliced},
        {"xts-gb-512/bitsliced", SmallSectors(), kBitsliced},
        {"xts-gb-4k/bitsliced", Cut(kXtsGbEncrypt, 4096), kBitsliced, 250},
        {"xts-ieee-4k/bitsliced", Cut(kXtsIeeeDecrypt, 4096), kBitsliced, 250},
        {"xts-ieee-16m/bitsliced", Cut(kXtsIeeeEncrypt, kMaxXtsBytes),
         kBitsliced},
        {"cbc-1m/bitsliced", Cut(kCbcDecrypt, kMebibyte), kBitsliced, 300},
        {"ecb/bitsliced", Cut(kEcbDecrypt), kBitsliced}};
    for (const auto& each : cases) {
      Measure({.name = each.name, .target = each.target}, each.shape, [&] {
        return Sides{testbed_.OnDevice(each.shape, each.kernel, each.variant)};
      });
    }
    Measure({.name = "ctr/t-over-s", .target = 1.8, .baseline_name = "s-table"},
            Cut(kCtr), [&] {
              return Sides{testbed_.OnDevice(Cut(kCtr), kTTable),
                           testbed_.OnDevice(Cut(kCtr), kSTable)};
            });
  }

  void MeasureHostToHost() {
    const struct {
      std::string name;
      Shape shape;
      bool pinned = true;
    } cases[] = {{"ctr", Cut(kCtr)},
                 {"gcm-16k", Cut(kGcmSeal, kChunkBytes)},
                 {"gcm-open-16k", Cut(kGcmOpen, kChunkBytes)},
                 {"gcm-16k-unpinned", Cut(kGcmSeal, kChunkBytes), false},
                 {"xts-4k", Cut(kXtsGbEncrypt, 4096)},
                 {"cbc-1m", Cut(kCbcDecrypt, kMebibyte)}};
    for (const auto& each : cases) {
      const auto target = [&](double value) {
        return each.pinned ? std::optional(value) : std::nullopt;
      };
      Measure({.name = "checked/" + each.name, .target = target(15)},
              each.shape, [&] {
                return Sides{testbed_.ByEngine(each.shape, {}, each.pinned)};
              });
      Measure({.name = "host/" + each.name,
               .target = target(0.85),
               .baseline_name = "a plain two-way copy"},
              each.shape, [&] {
                return Sides{testbed_.ByEngine(each.shape, {.checked = false},
                                               each.pinned),
                             testbed_.CopyBothWays(each.shape.bytes)};
              });
    }
    BesideOneCore("host/xts-512", SmallSectors());
    for (const size_t kibibytes : {64, 256, 1024, 4096}) {
      BesideOneCore(
          std::format("host/one-batch-{}k", kibibytes),
          {kGcmSeal, std::min(kibibytes << 10, options_.bytes), kChunkBytes});
    }
  }

  void SweepLanesAndLoads() {
    const Shape shape = Cut(kGcmSeal, kChunkBytes);
    for (const size_t lanes : {2, 4, 8}) {
      for (const size_t mebibytes : {2, 8, 16}) {
        const EngineOptions engine = {.lanes = lanes,
                                      .load_bytes = mebibytes * kMebibyte};
        Measure({.name = std::format("sweep/{}-lanes-{}m", lanes, mebibytes)},
                shape, [&] { return Sides{testbed_.ByEngine(shape, engine)}; });
      }
    }
  }

  // As in their paper: the kernel alone, with one block for each thread.
  void RepeatEum() {
    for (uint32_t grid = 8; grid <= 128; grid *= 2) {
      for (uint32_t threads = 32; threads <= 1024; threads *= 2) {
        const uint32_t blocks =
            std::max<size_t>(grid * 1024 / (kFullBytes / options_.bytes), 1);
        const size_t bytes = size_t{blocks} * threads * kBlockBytes;
        const Shape shape = {kCtr, bytes, bytes};
        const auto side = [&](EumTable table) {
          return testbed_.OnDevice(
              shape, kSTable,
              {.eum_table = table, .blocks = blocks, .threads = threads},
              /*cipher_only=*/true);
        };
        for (const auto& ours : {std::pair{"shared-s", EumTable::kSharedS},
                                 {"global-t", EumTable::kGlobalT}}) {
          Measure(
              {.name = std::format("eum/{}kx{}/{}", grid, threads, ours.first),
               .baseline_name = "global-s"},
              shape, [&] {
                return Sides{side(ours.second), side(EumTable::kGlobalS)};
              });
        }
      }
    }
  }

 private:
  // Ours, and perhaps a baseline.
  using Sides = std::vector<Timed>;

  Shape Cut(Op op, size_t job_bytes = SIZE_MAX, size_t keys = 1) const {
    return {op, options_.bytes, std::min(job_bytes, options_.bytes), keys};
  }

  // Each Job takes room on the device, so there are fewer bytes of these.
  Shape SmallSectors() const {
    return {kXtsGbEncrypt, options_.bytes / 4, 512};
  }

  void BesideOneCore(const std::string& name, Shape shape) {
    Measure({.name = name, .baseline_name = "one core"}, shape, [&] {
      return Sides{testbed_.ByEngine(shape, {}), testbed_.ByCpu(shape)};
    });
  }

  // Each figure is the median of runs that take turns.
  void Measure(Speed speed, Shape shape, const auto& make_sides) {
    if (!options_.wants(speed.name)) return;
    const Sides sides = make_sides();
    std::vector<std::vector<double>> seconds(sides.size());
    for (int run = 0; run < options_.runs; ++run) {
      for (size_t i = 0; i < sides.size(); ++i) {
        seconds[i].push_back(sides[i]());
      }
    }
    const auto rate = [&](std::vector<double>& samples) {
      std::ranges::sort(samples);
      return shape.bytes / samples[samples.size() / 2] / 1e9;
    };
    speed.ours = rate(seconds[0]);
    if (sides.size() > 1) speed.baseline = rate(seconds[1]);
    options_.report(speed);
  }

  const SpeedOptions& options_;
  Testbed testbed_;
};

}  // namespace

std::string DescribeHardware(const Backend& backend) {
  cudaDeviceProp device = {};
  if (const cudaError_t error = cudaGetDeviceProperties(&device, 0)) {
    throw std::runtime_error(std::string("there is no GPU to measure: ") +
                             cudaGetErrorString(error));
  }
  return std::format("{}, {} multiprocessors; the CPU runs {}", device.name,
                     device.multiProcessorCount, backend.name);
}

void MeasureSpeeds(const SpeedOptions& options) {
  Speeds speeds(options);
  speeds.MeasureKernels();
  speeds.MeasureHostToHost();
  speeds.SweepLanesAndLoads();
  speeds.RepeatEum();
}

}  // namespace sm4::gpu::checks
