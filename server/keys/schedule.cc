#include "server/keys/schedule.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

namespace sm4d {
namespace {

using std::chrono::microseconds;

// Clocks that are within this many seconds agree.
constexpr int64_t kClockSlack = 60;

std::optional<int64_t> NextDestruction(const NamedKey& key) {
  std::optional<int64_t> next;
  for (const KeyVersion& version : key.versions) {
    if (version.state != VersionState::kDestroying) continue;
    next = std::min(next.value_or(version.destroy_at), version.destroy_at);
  }
  return next;
}

}  // namespace

int64_t PeriodStartFor(const NamedKey& key, int64_t now) {
  const KeyVersion* newest = key.Newest();
  if (key.rotation_period == 0 || newest == nullptr) return 0;
  const int64_t start = key.period_start;
  if (newest->created_at > now + kClockSlack) {
    return start != 0 && start <= now + kClockSlack ? start
                                                    : std::max<int64_t>(now, 1);
  }
  // Then it was the earlier time that was wrong.
  return start + key.rotation_period <= newest->created_at ? 0 : start;
}

void Schedule::Update(const NamedKey* before, const NamedKey& key) {
  const std::scoped_lock lock(mutex_);
  if (before != nullptr) {
    if (const auto at = before->NextRotation()) {
      rotations_.erase({*at, key.name});
    }
    if (const auto at = NextDestruction(*before)) {
      destructions_.erase({*at, key.name});
    }
  }
  if (const auto at = key.NextRotation()) rotations_.emplace(*at, key.name);
  if (const auto at = NextDestruction(key)) {
    destructions_.emplace(*at, key.name);
  }
}

void Schedule::SetStoredClock(int64_t milliseconds) {
  const std::scoped_lock lock(mutex_);
  if (stored_clock_ == milliseconds) return;
  stored_clock_ = milliseconds;
  stored_at_ = options_.running_time();
}

std::optional<int64_t> Schedule::stored_clock() const {
  const std::scoped_lock lock(mutex_);
  return stored_clock_;
}

int64_t Schedule::WaitClockAt(int64_t now, microseconds running) const {
  if (destructions_.empty()) return 1000 * now;
  // The waits are from before there was a wait clock, so they start again.
  if (!stored_clock_) {
    return 1000 *
           (destructions_.begin()->first - options_.destroy_wait.count());
  }
  return *stored_clock_ + (running - stored_at_) / std::chrono::milliseconds(1);
}

int64_t Schedule::WaitClock() const {
  const std::scoped_lock lock(mutex_);
  return WaitClockAt(options_.now(), options_.running_time());
}

bool Schedule::has_waits() const {
  const std::scoped_lock lock(mutex_);
  return !destructions_.empty();
}

int64_t Schedule::NextDue() const {
  const std::scoped_lock lock(mutex_);
  const int64_t now = options_.now();
  int64_t due = rotations_.empty() ? std::numeric_limits<int64_t>::max()
                                   : rotations_.begin()->first;
  if (!destructions_.empty()) {
    const int64_t clock = WaitClockAt(now, options_.running_time()) / 1000;
    due = std::min(due, now + destructions_.begin()->first - clock);
  }
  return due;
}

Schedule::Work Schedule::WorkNow(const KeySnapshot& keys) const {
  const std::scoped_lock lock(mutex_);
  const microseconds running = options_.running_time();
  Work work = {.now = options_.now()};
  work.wait_clock = WaitClockAt(work.now, running);
  const int64_t clock = work.wait_clock / 1000;
  // Not each time, or two daemons whose clocks differ would never stop.
  const microseconds unchecked = running - checked_at_.value_or(running);
  work.checks_dates =
      !checked_at_ || unchecked >= std::chrono::hours(1) ||
      std::abs(work.now - checked_date_ - unchecked / std::chrono::seconds(1)) >
          kClockSlack;
  if (work.checks_dates && std::abs(work.now - clock) > kClockSlack) {
    work.shift = work.now - clock;
  }

  for (const auto& [at, name] : destructions_) {
    if (at > clock && work.shift == 0) break;
    work.keys.insert(name);
  }
  // Often at first, so that a daemon which is killed soon still gets further.
  const microseconds between_stores =
      std::clamp<microseconds>(stored_at_ - opened_at_, std::chrono::seconds(1),
                               std::chrono::minutes(1));
  work.stores_clock =
      !destructions_.empty() && (!work.keys.empty() || !stored_clock_ ||
                                 running - stored_at_ >= between_stores);

  for (const auto& [at, name] : rotations_) {
    if (at > work.now && !work.checks_dates) break;
    const NamedKey* key = keys.Named(name);
    if (at <= work.now || (key != nullptr && PeriodStartFor(*key, work.now) !=
                                                 key->period_start)) {
      work.keys.insert(name);
    }
  }
  return work;
}

void Schedule::Done(const Work& work) {
  if (!work.checks_dates) return;
  const std::scoped_lock lock(mutex_);
  checked_at_ = options_.running_time();
  checked_date_ = work.now;
}

void Schedule::CheckDatesAgain() {
  const std::scoped_lock lock(mutex_);
  checked_at_.reset();
}

}  // namespace sm4d
