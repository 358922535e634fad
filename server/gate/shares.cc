#include "server/gate/shares.h"

#include "server/gate/caller.h"

namespace sm4d {
namespace {

struct Measure {
  size_t Load::* member;
  std::string_view name;
};

constexpr Measure kMeasures[] = {
    {&Load::calls, "calls in progress"},
    {&Load::call_bytes, "bytes of calls in progress"},
    {&Load::streams, "streams open"}};

// Where nothing is held there is room, so that waiting always helps.
bool Fits(size_t held, size_t wanted, size_t limit) {
  return wanted == 0 || held == 0 || held + wanted <= limit;
}

}  // namespace

Shares::Lease::~Lease() {
  if (shares_ == nullptr) return;
  const std::scoped_lock lock(shares_->mutex_);
  Load& held = holder_->second;
  for (const Measure& measure : kMeasures) {
    shares_->total_.*measure.member -= load_.*measure.member;
    held.*measure.member -= load_.*measure.member;
  }
  if (held.calls + held.streams == 0) shares_->callers_.erase(holder_);
}

absl::StatusOr<Shares::Lease> Shares::Take(const std::string& caller,
                                           const Load& load) {
  const std::scoped_lock lock(mutex_);
  const size_t percent =
      caller == kAdministrator ? 100 : limits_.caller_percent;
  auto holder = callers_.find(caller);
  const Load held = holder == callers_.end() ? Load() : holder->second;
  for (const auto& [member, name] : kMeasures) {
    const size_t limit = limits_.total.*member;
    if (!Fits(total_.*member, load.*member, limit)) {
      return Overloaded(Error(Code::kResourceExhausted,
                              "the daemon has {} {}, and its limit is {}; try "
                              "again later",
                              total_.*member, name, limit));
    }
    if (!Fits(held.*member, load.*member, limit * percent / 100)) {
      return Overloaded(Error(Code::kResourceExhausted,
                              "caller {} has {} {}, and its share is {}; try "
                              "again later",
                              Quoted(caller), held.*member, name,
                              limit * percent / 100));
    }
  }
  if (holder == callers_.end()) holder = callers_.emplace(caller, Load()).first;
  for (const Measure& measure : kMeasures) {
    total_.*measure.member += load.*measure.member;
    holder->second.*measure.member += load.*measure.member;
  }
  return Lease(this, holder, load);
}

void Shares::SetLimits(size_t calls, size_t caller_percent) {
  const std::scoped_lock lock(mutex_);
  limits_.total.calls = calls;
  limits_.caller_percent = caller_percent;
}

Load Shares::total() const {
  const std::scoped_lock lock(mutex_);
  return total_;
}

}  // namespace sm4d
