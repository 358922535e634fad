// The limit on input that streams gather because they need a message whole.

#ifndef SERVER_SERVICES_GATHERING_H_
#define SERVER_SERVICES_GATHERING_H_

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <stop_token>

#include "common/base/status.h"

namespace sm4d {

// A message's size is not known until it ends, so streams that each held part
// of the limit could wait on one another for ever. Hence one of them at a time
// may go past it. Thread-safe.
class GatheringLimit {
 public:
  // Called on any thread: with OK to ask again, or with why the wait is over.
  using Wake = std::function<void(const absl::Status&)>;

  // One stream's part, given back when destroyed.
  class Share {
   public:
    Share(std::shared_ptr<GatheringLimit> limit, Wake wake);
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share();

    // Notes that the stream holds `bytes`, and says whether it may take more.
    // If not, it waits to be woken.
    bool MayGrowFrom(size_t bytes);

   private:
    friend GatheringLimit;

    const std::shared_ptr<GatheringLimit> limit_;
    const Wake wake_;
    size_t bytes_ = 0;
    bool waits_ = false;
  };

  explicit GatheringLimit(size_t bytes) : limit_(bytes) {}

  // Until `stop`, fails those that wait whenever nothing has been given back
  // for `patience`. Their own callers may be what holds the memory, as when one
  // call's output is piped into another.
  void EndHopelessWaits(std::chrono::milliseconds patience,
                        const std::stop_token& stop);

 private:
  // Unlocks `lock` first.
  void WakeAll(std::unique_lock<std::mutex>& lock, const absl::Status& status);

  const size_t limit_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  size_t held_ = 0;
  uint64_t releases_ = 0;
  const Share* past_limit_ = nullptr;
  // The longest wait first.
  std::list<Share*> waiting_;
};

}  // namespace sm4d

#endif  // SERVER_SERVICES_GATHERING_H_
