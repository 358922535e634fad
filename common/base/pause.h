// The wait of a thread that does periodic work.

#ifndef COMMON_BASE_PAUSE_H_
#define COMMON_BASE_PAUSE_H_

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>

namespace sm4d {

// Returns early once `stop` is requested.
inline void Pause(std::chrono::milliseconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time,
                                         [] { return false; });
}

}  // namespace sm4d

#endif  // COMMON_BASE_PAUSE_H_
