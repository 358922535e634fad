// Runs tasks one at a time and in order, on the threads that bring them. State
// touched only by those tasks needs no lock, and a task may add another.

#ifndef SERVER_ENGINE_STRAND_H_
#define SERVER_ENGINE_STRAND_H_

#include <deque>
#include <mutex>
#include <utility>

#include "server/engine/thread_pool.h"

namespace sm4d {

class Strand {
 public:
  // Returns at once if another call is running tasks; that one runs this too.
  // The Strand must outlive the call.
  void Run(Task task) {
    std::unique_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    if (std::exchange(running_, true)) return;
    while (!tasks_.empty()) {
      Task next = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      next();
      next = nullptr;
      lock.lock();
    }
    running_ = false;
  }

 private:
  std::mutex mutex_;
  std::deque<Task> tasks_;
  bool running_ = false;
};

}  // namespace sm4d

#endif  // SERVER_ENGINE_STRAND_H_
