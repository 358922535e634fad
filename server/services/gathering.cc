#include "server/services/gathering.h"

#include <utility>
#include <vector>

namespace sm4d {

GatheringLimit::Share::Share(std::shared_ptr<GatheringLimit> limit, Wake wake)
    : limit_(std::move(limit)), wake_(std::move(wake)) {}

GatheringLimit::Share::~Share() {
  std::unique_lock lock(limit_->mutex_);
  if (waits_) limit_->waiting_.remove(this);
  if (limit_->past_limit_ == this) limit_->past_limit_ = nullptr;
  limit_->held_ -= bytes_;
  ++limit_->releases_;
  limit_->changed_.notify_all();
  limit_->WakeAll(lock, absl::OkStatus());
}

bool GatheringLimit::Share::MayGrowFrom(size_t bytes) {
  const std::scoped_lock lock(limit_->mutex_);
  limit_->held_ += bytes - std::exchange(bytes_, bytes);
  if (limit_->held_ < limit_->limit_) return true;
  if (limit_->past_limit_ == nullptr) limit_->past_limit_ = this;
  if (limit_->past_limit_ == this) return true;
  if (!std::exchange(waits_, true)) {
    limit_->waiting_.push_back(this);
    limit_->changed_.notify_all();
  }
  return false;
}

void GatheringLimit::EndHopelessWaits(std::chrono::milliseconds patience,
                                      const std::stop_token& stop) {
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, stop, [this] { return !waiting_.empty(); });
    const bool moved = changed_.wait_for(
        lock, stop, patience,
        [this, seen = releases_] { return releases_ != seen; });
    if (stop.stop_requested()) return;
    if (moved) continue;
    WakeAll(
        lock,
        Overloaded(Error(
            Code::kResourceExhausted,
            "the daemon's memory for large GCM and XTS messages is held by "
            "calls that are not finishing; run fewer at once, and try again")));
  }
}

// A Share may be destroyed once the lock is let go, so its Wake is copied.
void GatheringLimit::WakeAll(std::unique_lock<std::mutex>& lock,
                             const absl::Status& status) {
  std::vector<Wake> wakes;
  wakes.reserve(waiting_.size());
  for (Share* share : std::exchange(waiting_, {})) {
    share->waits_ = false;
    wakes.push_back(share->wake_);
  }
  lock.unlock();
  for (const Wake& wake : wakes) wake(status);
}

}  // namespace sm4d
