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
  // `name` is what tools such as top show, in at most 15 characters.
  ThreadPool(const std::string& name, size_t threads);
  ~ThreadPool() { Join(); }

  // Runs all that is queued, and all that those tasks queue, and then stops.
  void Join();

  size_t size() const { return threads_.size(); }

  // Tasks of one priority start in order.
  void Post(Priority priority, Task task);

 private:
  void Work();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::array<std::deque<Task>, 2> queues_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

// How many cores this process may run on.
size_t UsableCores();

}  // namespace sm4d

#endif  // SERVER_ENGINE_THREAD_POOL_H_
