// What Prometheus scrapes.

#ifndef SERVER_APP_METRICS_METRICS_H_
#define SERVER_APP_METRICS_METRICS_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/status.h"
#include "server/app/metrics/sample.h"

namespace sm4d {

struct CallCounts {
  uint64_t bytes_in;
  uint64_t bytes_out;
  // Of a batch.
  uint64_t items;
  uint64_t failed_items;
};

// Thread-safe. No label holds a user's text.
class Metrics {
 public:
  using Source = std::function<std::vector<Sample>()>;

  Metrics();
  ~Metrics();

  // Serves /metrics over HTTP, with what `source` then gives. Until this,
  // nothing is counted. Call it before any call is.
  absl::Status Listen(const std::string& address, Source source);
  // Returns once `source` is no longer in use.
  void StopListening();

  void CountCall(std::string_view method, Code code, double seconds,
                 const CallCounts& counts);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace sm4d

#endif  // SERVER_APP_METRICS_METRICS_H_
