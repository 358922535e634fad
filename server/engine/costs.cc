#include "server/engine/costs.h"

#include <array>
#include <latch>
#include <utility>

#include "common/base/limits.h"
#include "common/format/chunks.h"

namespace sm4d {
namespace {

constexpr size_t kBatchBytes = kMebibyte;
constexpr size_t kMostJobs = 4096;
constexpr size_t kSmallSectorBytes = 512;
constexpr size_t kLargeSectorBytes = 4096;
// Past the latency. A shorter trial would measure mostly noise.
constexpr double kEnoughSeconds = 0.002;

struct Shape {
  sm4::Op op;
  size_t job_bytes;
};

// Its keys guard nothing.
struct TrialBatch : Batch {
  TrialBatch(Shape shape, Bytes input, BufferPool::Buffer room)
      : buffer(std::move(room)) {
    urgency.priority = Priority::kBulk;
    output_buffer = &buffer;
    for (MutableBytes output = buffer.bytes(); !input.empty();) {
      sm4::Job& job = jobs.emplace_back(
          sm4::Job{.op = shape.op,
                   .key = &key,
                   .iv = input.first(shape.op == sm4::Op::kGcmSeal ? 12 : 16),
                   .input = input.first(shape.job_bytes),
                   .tweak_key = &tweak_key});
      job.output = output.first(sm4::OutputSize(job));
      input = input.subspan(shape.job_bytes);
      output = output.subspan(job.output.size());
    }
  }

  sm4::Key key{std::array<uint8_t, sm4::kKeyBytes>{}};
  sm4::Key tweak_key{std::array<uint8_t, sm4::kKeyBytes>{1}};
  BufferPool::Buffer buffer;
};

class Trials {
 public:
  Trials(Engine& engine, BufferPool& buffers)
      : engine_(engine), buffers_(buffers) {}
  Trials(const Trials&) = delete;
  Trials& operator=(const Trials&) = delete;
  // The faster the engine, the more they took: up to 80 MiB.
  ~Trials() { buffers_.FreeSpare(); }

  // The best of a few, since the first touches new memory.
  double Seconds(Shape shape, size_t jobs) {
    double best = SecondsOnce(shape, jobs);
    for (int i = 0; i < 2; ++i) best = std::min(best, SecondsOnce(shape, jobs));
    return best;
  }

  double JobsASecond(Shape shape, double latency) {
    for (size_t jobs = 4;; jobs *= 4) {
      const double seconds = Seconds(shape, jobs);
      if (seconds > latency + kEnoughSeconds || jobs >= kMostJobs) {
        return jobs / std::max(seconds - latency, seconds / 2);
      }
    }
  }

 private:
  double SecondsOnce(Shape shape, size_t jobs) {
    const size_t bytes = jobs * shape.job_bytes;
    const Bytes input = Bytes(input_).first(std::min(bytes, kBatchBytes));
    const size_t count = bytes / input.size();
    const size_t tags = jobs / count * sm4::kTagBytes;
    // It is still in use when the wait ends.
    const auto left = std::make_shared<std::latch>(count);
    const Clock::time_point start = Clock::now();
    for (size_t i = 0; i < count; ++i) {
      buffers_.Acquire(
          input.size() + tags, [this, shape, input, left](auto buffer) {
            if (!buffer.ok()) return left->count_down();
            engine_.Submit(
                std::make_shared<TrialBatch>(shape, input, *std::move(buffer)),
                [left](const absl::Status&) { left->count_down(); });
          });
    }
    left->wait();
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

  Engine& engine_;
  BufferPool& buffers_;
  const std::vector<uint8_t> input_ = std::vector<uint8_t>(kBatchBytes, 0x5a);
};

}  // namespace

bool CostsLikeXts(sm4::Op op) {
  using enum sm4::Op;
  return op == kXtsIeeeEncrypt || op == kXtsIeeeDecrypt ||
         op == kXtsGbEncrypt || op == kXtsGbDecrypt || op == kCbcDecrypt ||
         op == kEcbDecrypt || op == kEcbEncrypt;
}

Costs MeasureCosts(Engine& engine, BufferPool& buffers) {
  if (!engine.health().ok()) return {};
  Trials trials(engine, buffers);
  const double latency = trials.Seconds({sm4::Op::kGcmSeal, kChunkBytes}, 1);
  const auto rate = [&](sm4::Op op) {
    return kChunkBytes * trials.JobsASecond({op, kChunkBytes}, latency);
  };
  const auto sector_rate = [&](size_t bytes) {
    return trials.JobsASecond({sm4::Op::kXtsGbEncrypt, bytes}, latency);
  };
  return {.latency = latency,
          .ctr_rate = rate(sm4::Op::kCtr),
          .gcm_rate = rate(sm4::Op::kGcmSeal),
          .job_rate = trials.JobsASecond({sm4::Op::kGcmSeal, 64}, latency),
          .xts_rate = kLargeSectorBytes * sector_rate(kLargeSectorBytes),
          .xts_job_rate = sector_rate(kSmallSectorBytes)};
}

}  // namespace sm4d
