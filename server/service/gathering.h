// The limit on input that streams gather because they need a message whole.

#ifndef SERVER_SERVICE_GATHERING_H_
#define SERVER_SERVICE_GATHERING_H_

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>

#include "server/engine/thread_pool.h"

namespace sm4d {

// A message's size is not known until it ends, so streams that each held part
// of the limit could wait on one another for ever. Hence one of them at a time
// may go past it. Thread-safe.
class GatheringLimit {
 public:
  // One stream's part, given back when destroyed.
  class Share {
   public:
    // `wake` is called, on any thread, when a refused Share should ask again.
    Share(std::shared_ptr<GatheringLimit> limit, Task wake);
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share();

    // Notes that the stream holds `bytes`, and says whether it may take more.
    bool MayGrowFrom(size_t bytes);

   private:
    const std::shared_ptr<GatheringLimit> limit_;
    const std::shared_ptr<Task> wake_;
    size_t bytes_ = 0;
    bool waits_ = false;
  };

  explicit GatheringLimit(size_t bytes) : limit_(bytes) {}

 private:
  const size_t limit_;
  std::mutex mutex_;
  size_t held_ = 0;
  const Share* past_limit_ = nullptr;
  // In the order that they were refused.
  std::list<Share*> waiting_;
};

}  // namespace sm4d

#endif  // SERVER_SERVICE_GATHERING_H_
