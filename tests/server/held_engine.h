// An engine that holds what it is given until the test says how it ends.

#ifndef TESTS_SERVER_HELD_ENGINE_H_
#define TESTS_SERVER_HELD_ENGINE_H_

#include <array>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "server/engine/engine.h"

namespace sm4d::testing {

class HeldEngine : public Engine {
 public:
  explicit HeldEngine(EngineInfo info) : info_(std::move(info)) {}

  const EngineInfo& info() const override { return info_; }
  bool Supports(const sm4::Job& job) const override {
    return job.op != sm4::Op::kCmac;
  }

  void Submit(std::shared_ptr<Batch> batch, Done done) override {
    const std::scoped_lock lock(mutex_);
    held_.emplace_back(std::move(batch), std::move(done));
    arrived_.notify_all();
  }

  absl::Status health() const override {
    const std::scoped_lock lock(mutex_);
    return health_;
  }

  size_t held() const {
    const std::scoped_lock lock(mutex_);
    return held_.size();
  }

  // Waits until there is one at that place.
  Batch& At(size_t place) {
    std::unique_lock lock(mutex_);
    arrived_.wait(lock, [&] { return held_.size() > place; });
    return *held_[place].first;
  }

  // Ends the oldest. kUnavailable also retires the engine.
  void Finish(const absl::Status& status = absl::OkStatus()) {
    At(0);
    std::unique_lock lock(mutex_);
    auto [batch, done] = std::move(held_.front());
    held_.pop_front();
    if (absl::IsUnavailable(status)) health_ = status;
    lock.unlock();
    done(status);
  }

  void FinishAll() {
    while (held() > 0) Finish();
  }

 private:
  const EngineInfo info_;
  mutable std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<std::pair<std::shared_ptr<Batch>, Done>> held_;
  absl::Status health_;
};

// Jobs of up to 16 KiB that have only their sizes, and so must not be run.
inline std::shared_ptr<Batch> SizedBatch(size_t bytes,
                                         Priority priority = Priority::kBulk,
                                         sm4::Op op = sm4::Op::kGcmSeal) {
  static const std::array<uint8_t, 16384> text = {};
  auto batch = std::make_shared<Batch>();
  batch->urgency.priority = priority;
  for (; bytes > 0; bytes -= batch->jobs.back().input.size()) {
    batch->jobs.push_back(
        {.op = op,
         .input = std::span(text).first(std::min(bytes, text.size()))});
  }
  return batch;
}

}  // namespace sm4d::testing

#endif  // TESTS_SERVER_HELD_ENGINE_H_
