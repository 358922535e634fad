// The far end of a stream, driven from the test's thread.

#ifndef TESTS_SERVER_TEST_PEER_H_
#define TESTS_SERVER_TEST_PEER_H_

#include <condition_variable>
#include <future>
#include <mutex>
#include <string>

#include "server/services/stream.h"
#include "tests/support/property.h"
#include "tests/support/status.h"

namespace sm4d::testing {

// `request` is given a Reply.
template <typename T>
absl::StatusOr<T> Await(const auto& request) {
  std::promise<absl::StatusOr<T>> promise;
  auto future = promise.get_future();
  request([promise = std::move(promise)](absl::StatusOr<T> result) mutable {
    promise.set_value(std::move(result));
  });
  return future.get();
}

class TestPeer : public StreamPeer {
 public:
  // `open` makes a stream for the StreamPeer that it is given.
  TestPeer(const auto& open, std::string input, uint64_t seed)
      : input_(std::move(input)), dice_(seed), stream_(Must(open(*this))) {
    stream_->Push({});
  }

  // Answers one request. Returns false at the end, or if none comes in time.
  bool Step(bool take_output = true,
            std::chrono::milliseconds patience = std::chrono::minutes(2)) {
    std::unique_lock lock(mutex_);
    const auto can_take = [&] { return take_output && has_output_; };
    if (!changed_.wait_for(
            lock, patience,
            [&] { return wants_input_ || can_take() || finished_; }) ||
        finished_) {
      return false;
    }
    const bool takes = can_take() && (!wants_input_ || dice_.OneIn(2));
    (takes ? has_output_ : wants_input_) = false;
    lock.unlock();
    takes ? stream_->OutputTaken() : Feed();
    return true;
  }

  absl::StatusOr<std::string> RunToEnd() {
    while (Step()) {
    }
    SM4D_RETURN_IF_ERROR(finished_.value_or(absl::InternalError("it hangs")));
    return output_;
  }

  Stream& stream() { return *stream_; }
  size_t fed() const { return fed_; }
  std::string output() {
    const std::scoped_lock lock(mutex_);
    return output_;
  }

 private:
  // A message of any size, in fragments of any size.
  void Feed() {
    if (fed_ == input_.size()) return stream_->EndInput();
    absl::Cord message;
    for (size_t parts = 1 + dice_.Below(6); parts > 0; --parts) {
      const std::string part = input_.substr(fed_, dice_.Size(20));
      message.Append(absl::Cord(std::string(part)));
      fed_ += part.size();
    }
    stream_->Push(std::move(message));
  }

  void Change(const auto& change) {
    const std::scoped_lock lock(mutex_);
    EXPECT_FALSE(finished_.has_value());
    change();
    changed_.notify_all();
  }

  void RequestInput() override {
    Change([&] { EXPECT_FALSE(std::exchange(wants_input_, true)); });
  }
  void Send(absl::Cord output) override {
    Change([&] {
      EXPECT_FALSE(std::exchange(has_output_, true));
      EXPECT_LE(output.size(), kMebibyte + kKibibyte);
      output_ += std::string(output);
    });
  }
  void Finish(absl::Status status) override {
    Change([&] {
      EXPECT_FALSE(has_output_);
      finished_ = std::move(status);
    });
  }

  const std::string input_;
  size_t fed_ = 0;
  Dice dice_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool wants_input_ = false;
  bool has_output_ = false;
  std::optional<absl::Status> finished_;
  std::string output_;
  std::shared_ptr<Stream> stream_;
};

}  // namespace sm4d::testing

#endif  // TESTS_SERVER_TEST_PEER_H_
