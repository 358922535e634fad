// When keys rotate, and when versions are destroyed.

#ifndef SERVER_KEYS_SCHEDULE_H_
#define SERVER_KEYS_SCHEDULE_H_

#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "server/keys/options.h"
#include "server/keys/snapshot.h"

namespace sm4d {

// Rotations go by the machine's clock, since an early one loses nothing.
// Destructions go by the wait clock, which is stored, and moves only while a
// daemon runs. When the two clocks part, the wait clock and every `destroy_at`
// are shifted together, so that those are true dates again and no wait changes.
// Thread-safe.
class Schedule {
 public:
  // What is to be done at one moment.
  struct Work {
    bool empty() const { return keys.empty() && !stores_clock; }

    int64_t now = 0;
    // In milliseconds, before the shift.
    int64_t wait_clock = 0;
    // In seconds.
    int64_t shift = 0;
    bool stores_clock = false;
    // Whether all dates were compared with the machine's clock.
    bool checks_dates = false;
    std::set<std::string> keys;
  };

  explicit Schedule(const KeyringOptions& options)
      : options_(options), opened_at_(options.running_time()) {}

  // `before` is null for a new key.
  void Update(const NamedKey* before, const NamedKey& key);
  void SetStoredClock(int64_t milliseconds);
  std::optional<int64_t> stored_clock() const;

  // In milliseconds. A change that starts a wait must store it.
  int64_t WaitClock() const;
  bool has_waits() const;
  // By the machine's clock.
  int64_t NextDue() const;

  Work WorkNow(const KeySnapshot& keys) const;
  void Done(const Work& work);
  // For keys that come from elsewhere.
  void CheckDatesAgain();

 private:
  // Times, with the keys' names.
  using Queue = std::set<std::pair<int64_t, std::string>>;

  int64_t WaitClockAt(int64_t now, std::chrono::microseconds running) const;

  const KeyringOptions& options_;
  const std::chrono::microseconds opened_at_;

  mutable std::mutex mutex_;
  Queue rotations_;
  Queue destructions_;
  std::optional<int64_t> stored_clock_;
  // Both are running times.
  std::chrono::microseconds stored_at_ = {};
  std::optional<std::chrono::microseconds> checked_at_;
  // What the machine's clock said at the latter.
  int64_t checked_date_ = 0;
};

// What the key's `period_start` should be, if it is `now`.
int64_t PeriodStartFor(const NamedKey& key, int64_t now);

}  // namespace sm4d

#endif  // SERVER_KEYS_SCHEDULE_H_
