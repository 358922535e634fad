// Threads that run tasks, the interactive ones first.

#ifndef SERVER_ENGINE_THREAD_POOL_H_
#define SERVER_ENGINE_THREAD_POOL_H_

#include <absl/functional/any_invocable.h>

#include <array>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace sm4d {

enum class Priority : uint8_t { kInteractive, kBulk };

using Task = absl::AnyInvocable<void()>;

class ThreadPool {
 public:
  // `name` is what tools such as top show, in at most 15 characters. With
  // `reserve`, one more thread takes interactive tasks when the rest are busy,
  // since a bulk task that has started may be long.
  ThreadPool(const std::string& name, size_t threads, bool reserve = false);
  ~ThreadPool() { Join(); }

  // Runs all that is queued, and all that those tasks queue, and then stops.
  void Join();

  size_t size() const { return size_; }

  // Tasks of one priority start in order.
  void Post(Priority priority, Task task);

 private:
  void Work(bool is_reserve);

  const size_t size_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable wake_reserve_;
  size_t idle_ = 0;
  std::array<std::deque<Task>, 2> queues_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace sm4d

#endif  // SERVER_ENGINE_THREAD_POOL_H_
