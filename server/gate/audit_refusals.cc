#include "server/gate/audit_refusals.h"

#include "server/gate/audit_chain.h"

namespace sm4d {

bool RefusalCounter::Count(const Refusal& refusal, Time now) {
  const std::scoped_lock lock(mutex_);
  if (now >= forget_at_) {
    seen_.clear();
    forget_at_ = now + std::chrono::hours(1);
  }
  if (seen_.size() < kMaxOwnLines &&
      seen_.emplace(refusal.code, refusal.method, refusal.caller).second) {
    return false;
  }
  const auto add = [](Counts& counts, std::string_view name) {
    if (!name.empty() && (counts.size() < kMaxNames || counts.contains(name))) {
      ++counts[std::string(name)];
    }
  };
  Summary& summary = summaries_[refusal.code];
  ++summary.calls;
  add(summary.methods, refusal.method);
  add(summary.callers, refusal.caller);
  add(summary.peers, refusal.peer.substr(0, refusal.peer.rfind(':')));
  return true;
}

void RefusalCounter::Summarize(
    Time now, bool flush,
    absl::FunctionRef<absl::Status(std::string_view)> write) {
  const std::scoped_lock lock(mutex_);
  if (summaries_.empty() || (now < summarize_at_ && !flush)) return;
  summarize_at_ = now + kSummaryPeriod;
  const auto field = [](std::string_view name, const Counts& counts) {
    std::string members;
    for (const auto& [key, count] : counts) {
      members += fmt::format(",{}:{}", JsonText(key), count);
    }
    return members.empty()
               ? members
               : fmt::format(R"(,"{}":{{{}}})", name, members.substr(1));
  };
  std::erase_if(summaries_, [&](const auto& entry) {
    const auto& [code, summary] = entry;
    return write(fmt::format(
                     R"(,"event":"refusals","calls":{}{}{}{},"code":"{}")",
                     summary.calls, field("methods", summary.methods),
                     field("callers", summary.callers),
                     field("peers", summary.peers),
                     absl::StatusCodeToString(code)))
        .ok();
  });
}

}  // namespace sm4d
