// A progress bar on standard error.

#ifndef CLIENT_CLI_PROGRESS_H_
#define CLIENT_CLI_PROGRESS_H_

#include <chrono>
#include <cstdint>
#include <optional>

#include "client/cpp/streams.h"

namespace sm4d::cli {

// Shows how much of a Source has been read. The bar appears only once the work
// has taken half a second, and is erased at the end.
class ProgressSource : public Source {
 public:
  // `total` is the Source's size, if that is known.
  ProgressSource(Source& source, std::optional<uint64_t> total);
  ~ProgressSource() override;

  absl::StatusOr<size_t> Read(MutableBytes buffer) override;
  void Interrupt() override { source_.Interrupt(); }

 private:
  using Clock = std::chrono::steady_clock;

  void Draw(Clock::time_point now) const;

  Source& source_;
  const std::optional<uint64_t> total_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point next_drawing_;
  uint64_t done_ = 0;
  bool drawn_ = false;
};

// Whether standard error is a terminal that this process is in front of.
bool CanShowProgress();

}  // namespace sm4d::cli

#endif  // CLIENT_CLI_PROGRESS_H_
