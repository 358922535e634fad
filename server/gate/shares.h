// The limits on calls in progress, and each caller's share of them.

#ifndef SERVER_GATE_SHARES_H_
#define SERVER_GATE_SHARES_H_

#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "common/base/limits.h"
#include "common/base/status.h"

namespace sm4d {

struct Load {
  size_t calls = 0;
  // Of those calls' requests and replies.
  size_t call_bytes = 0;
  size_t streams = 0;
};

struct ShareLimits {
  Load total = {.calls = 8192,
                .call_bytes = 1024 * kMebibyte,
                .streams = kMaxOpenStreams};
  // The most of each that one caller may have. The administrator may have all.
  size_t caller_percent = 50;
};

// Thread-safe. It must outlive its Leases.
class Shares {
  using Loads = std::map<std::string, Load, std::less<>>;

 public:
  // Given back when destroyed.
  class Lease {
   public:
    Lease(Lease&& other) noexcept
        : shares_(std::exchange(other.shares_, nullptr)),
          holder_(other.holder_),
          load_(other.load_) {}
    Lease& operator=(Lease&&) = delete;
    ~Lease();

   private:
    friend Shares;
    Lease(Shares* shares, Loads::iterator holder, const Load& load)
        : shares_(shares), holder_(holder), load_(load) {}

    Shares* shares_;
    Loads::iterator holder_;
    Load load_;
  };

  explicit Shares(const ShareLimits& limits) : limits_(limits) {}

  // Never waits. A refusal is Overloaded.
  absl::StatusOr<Lease> Take(const std::string& caller, const Load& load);

  Load total() const;
  // What is already held stays so.
  void SetLimits(size_t calls, size_t caller_percent);

 private:
  mutable std::mutex mutex_;
  ShareLimits limits_;
  Load total_;
  // Only of callers with something in progress.
  Loads callers_;
};

}  // namespace sm4d

#endif  // SERVER_GATE_SHARES_H_
