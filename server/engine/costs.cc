#include "server/engine/costs.h"

#include <array>
#include <latch>
#include <utility>

#include "common/limits.h"

namespace sm4d {
namespace {

constexpr size_t kJobBytes = 16 * kKibibyte;
constexpr size_t kBatchBytes = kMebibyte;
constexpr size_t kMostBytes = 64 * kMebibyte;
// Past the latency. A shorter trial would measure mostly noise.
constexpr double kEnoughSeconds = 0.002;

// Shaped like a piece of an object stream. Its key guards nothing.
struct TrialBatch : Batch {
  TrialBatch(sm4::Op op, Bytes input, BufferPool::Buffer room)
      : buffer(std::move(room)) {
    urgency.priority = Priority::kBulk;
    output_buffer = &buffer;
    for (MutableBytes output = buffer.bytes(); !input.empty();) {
      sm4::Job& job = jobs.emplace_back(
          sm4::Job{.op = op,
                   .key = &key,
                   .iv = input.first(op == sm4::Op::kCtr ? 16 : 12),
                   .input = input.first(kJobBytes)});
      job.output = output.first(sm4::OutputSize(job));
      input = input.subspan(kJobBytes);
      output = output.subspan(job.output.size());
    }
  }

  sm4::Key key{std::array<uint8_t, sm4::kKeyBytes>{}};
  BufferPool::Buffer buffer;
};

class Trials {
 public:
  Trials(Engine& engine, BufferPool& buffers)
      : engine_(engine), buffers_(buffers) {}

  // The best of a few, since the first touches new memory.
  double Seconds(sm4::Op op, size_t bytes) {
    double best = SecondsOnce(op, bytes);
    for (int i = 0; i < 2; ++i) best = std::min(best, SecondsOnce(op, bytes));
    return best;
  }

  double Rate(sm4::Op op, double latency) {
    for (size_t bytes = 4 * kJobBytes;; bytes *= 4) {
      const double seconds = Seconds(op, bytes);
      if (seconds > latency + kEnoughSeconds || bytes >= kMostBytes) {
        return bytes / std::max(seconds - latency, seconds / 2);
      }
    }
  }

 private:
  double SecondsOnce(sm4::Op op, size_t bytes) {
    const Bytes input = Bytes(input_).first(std::min(bytes, kBatchBytes));
    const size_t count = bytes / input.size();
    const size_t tags = input.size() / kJobBytes * sm4::kTagBytes;
    // It is still in use when the wait ends.
    const auto left = std::make_shared<std::latch>(count);
    const Clock::time_point start = Clock::now();
    for (size_t i = 0; i < count; ++i) {
      buffers_.Acquire(
          input.size() + tags, [this, op, input, left](auto buffer) {
            if (!buffer.ok()) return left->count_down();
            engine_.Submit(
                std::make_shared<TrialBatch>(op, input, *std::move(buffer)),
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

Costs MeasureCosts(Engine& engine, BufferPool& buffers) {
  if (!engine.health().ok()) return {};
  Trials trials(engine, buffers);
  const double latency = trials.Seconds(sm4::Op::kGcmSeal, kJobBytes);
  return {.latency = latency,
          .ctr_rate = trials.Rate(sm4::Op::kCtr, latency),
          .gcm_rate = trials.Rate(sm4::Op::kGcmSeal, latency)};
}

}  // namespace sm4d
