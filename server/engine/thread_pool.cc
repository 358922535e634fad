#include "server/engine/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <utility>

namespace sm4d {

ThreadPool::ThreadPool(const std::string& name, size_t threads) {
  threads_.reserve(threads);
  while (threads_.size() < threads) {
    threads_.emplace_back([this] { Work(); });
    pthread_setname_np(threads_.back().native_handle(), name.c_str());
  }
}

void ThreadPool::Join() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

void ThreadPool::Post(Priority priority, Task task) {
  {
    const std::scoped_lock lock(mutex_);
    queues_[static_cast<size_t>(priority)].push_back(std::move(task));
  }
  wake_.notify_one();
}

void ThreadPool::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    auto* queue = std::ranges::find_if_not(queues_, &std::deque<Task>::empty);
    if (queue != queues_.end()) {
      Task task = std::move(queue->front());
      queue->pop_front();
      lock.unlock();
      task();
      task = nullptr;  // What it owns may post as it goes.
      lock.lock();
    } else if (stopping_) {
      return;
    } else {
      wake_.wait(lock);
    }
  }
}

size_t UsableCores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
    return CPU_COUNT(&allowed);
  }
  return std::max(1u, std::thread::hardware_concurrency());
}

}  // namespace sm4d
