// The clock for waits that end in something which cannot be undone.

#ifndef COMMON_BASE_RUNNING_TIME_H_
#define COMMON_BASE_RUNNING_TIME_H_

#include <algorithm>
#include <chrono>
#include <mutex>
#include <utility>

namespace sm4d {

// How long this process has run, which setting the machine's clock does not
// change. Call it at least once a minute: a longer gap counts as a minute,
// since a virtual machine that is resumed may bring a jump in any clock.
inline std::chrono::microseconds RunningTime() {
  using Steady = std::chrono::steady_clock;
  static std::mutex mutex;
  static Steady::time_point last = Steady::now();
  static Steady::duration total = {};
  const std::scoped_lock lock(mutex);
  const Steady::time_point now = Steady::now();
  total += std::clamp<Steady::duration>(now - std::exchange(last, now), {},
                                        std::chrono::minutes(1));
  return std::chrono::floor<std::chrono::microseconds>(total);
}

}  // namespace sm4d

#endif  // COMMON_BASE_RUNNING_TIME_H_
