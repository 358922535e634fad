#include "server/engine/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <utility>

namespace sm4d {

ThreadPool::ThreadPool(const std::string& name, size_t threads, bool reserve)
    : size_(threads) {
  for (size_t i = 0; i < threads + (reserve ? 1 : 0); ++i) {
    threads_.emplace_back(&ThreadPool::Work, this, /*is_reserve=*/i == threads);
    pthread_setname_np(threads_.back().native_handle(), name.c_str());
  }
}

void ThreadPool::Join() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  wake_reserve_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

void ThreadPool::Post(Priority priority, Task task) {
  std::unique_lock lock(mutex_);
  std::deque<Task>& queue = queues_[static_cast<size_t>(priority)];
  queue.push_back(std::move(task));
  const bool needs_reserve =
      priority == Priority::kInteractive && queue.size() > idle_;
  lock.unlock();
  wake_.notify_one();
  if (needs_reserve) wake_reserve_.notify_one();
}

void ThreadPool::Work(bool is_reserve) {
  std::unique_lock lock(mutex_);
  while (true) {
    // While stopping, the reserve may be the last thread left.
    auto* end = is_reserve && !stopping_ ? queues_.begin() + 1 : queues_.end();
    auto* queue = std::ranges::find_if_not(queues_.begin(), end,
                                           &std::deque<Task>::empty);
    if (queue != end) {
      Task task = std::move(queue->front());
      queue->pop_front();
      lock.unlock();
      task();
      task = nullptr;  // What it owns may post as it goes.
      lock.lock();
    } else if (stopping_) {
      return;
    } else if (is_reserve) {
      wake_reserve_.wait(lock);
    } else {
      ++idle_;
      wake_.wait(lock);
      --idle_;
    }
  }
}

}  // namespace sm4d
