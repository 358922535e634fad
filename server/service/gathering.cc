#include "server/service/gathering.h"

#include <utility>
#include <vector>

namespace sm4d {

GatheringLimit::Share::Share(std::shared_ptr<GatheringLimit> limit, Task wake)
    : limit_(std::move(limit)),
      wake_(std::make_shared<Task>(std::move(wake))) {}

GatheringLimit::Share::~Share() {
  std::vector<std::shared_ptr<Task>> wakes;
  {
    const std::scoped_lock lock(limit_->mutex_);
    if (waits_) limit_->waiting_.remove(this);
    if (bytes_ == 0) return;
    limit_->held_ -= bytes_;
    if (limit_->past_limit_ == this) limit_->past_limit_ = nullptr;
    for (Share* other : std::exchange(limit_->waiting_, {})) {
      other->waits_ = false;
      wakes.push_back(other->wake_);
    }
  }
  for (const auto& wake : wakes) (*wake)();
}

bool GatheringLimit::Share::MayGrowFrom(size_t bytes) {
  const std::scoped_lock lock(limit_->mutex_);
  limit_->held_ += bytes - std::exchange(bytes_, bytes);
  if (bytes == 0 || limit_->held_ < limit_->limit_) return true;
  if (limit_->past_limit_ == nullptr) limit_->past_limit_ = this;
  if (limit_->past_limit_ == this) return true;
  if (!std::exchange(waits_, true)) limit_->waiting_.push_back(this);
  return false;
}

}  // namespace sm4d
