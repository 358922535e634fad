// Chooses the engine for each Batch.

#ifndef SERVER_ENGINE_ROUTER_H_
#define SERVER_ENGINE_ROUTER_H_

#include <array>
#include <mutex>
#include <string_view>
#include <utility>

#include "server/engine/costs.h"
#include "server/engine/engine.h"

namespace sm4d {

// Why a Batch went where it did.
enum class Reason : uint8_t {
  kInteractive,
  kNoGpu,
  kUnsupported,
  kGpuFull,
  kFastest,
  kPreferred,
  kProbe,
  kRerun,
};
inline constexpr std::array<std::string_view, 8> kReasonNames = {
    "interactive", "no-gpu",    "unsupported", "gpu-full",
    "fastest",     "preferred", "probe",       "rerun"};

struct RouterOptions {
  // Bulk work goes to a GPU whenever one has room, to spare the cores.
  bool prefer_gpu = false;
  // A GPU with this much in hand has no room.
  size_t gpu_queue_bytes = size_t{128} << 20;
  std::function<Clock::time_point()> now = Clock::now;
};

struct EngineStatus {
  EngineInfo info;
  absl::Status health;
  // As corrected in service.
  Costs costs;
  // Finished.
  uint64_t jobs = 0;
  uint64_t bytes = 0;
  // Sent, for each Reason.
  std::array<uint64_t, kReasonNames.size()> batches = {};
};

// Bulk work goes to the engine that should finish it first, given what each has
// in hand, so under load all of them are busy. Interactive work, and whatever a
// GPU fails at, goes to the CPU. Thread-safe.
class Router {
 public:
  struct Candidate {
    Engine* engine;
    Costs costs;
  };

  // The first is the CPU, which supports everything and never fails.
  Router(const std::vector<Candidate>& candidates, RouterOptions options);

  // As Engine::Submit, but never kUnavailable.
  void Submit(std::shared_ptr<Batch> batch, Done done);

  std::vector<EngineStatus> status() const;

  // The most that an engine in service, or the CPU alone, wants in one Batch.
  size_t BatchBytes(bool cpu_only) const;

 private:
  struct Load;

  // Times are in seconds, by the start-up costs.
  struct Route : Candidate {
    // How much longer than those say the work has lately taken.
    double slowdown = 1;
    double backlog = 0;
    size_t bytes_in_hand = 0;
    // The time that was expected of other engines since this one was chosen.
    double passed_over = 0;
    EngineStatus totals;
  };

  // A Batch that an engine has.
  struct Ticket {
    Route* route;
    Reason reason;
    size_t jobs;
    size_t input_bytes;
    size_t cost_bytes;
    double work;
    double predicted;
    Clock::time_point start;
  };

  static double Predict(const Route& route, const Load& load);
  std::pair<Route*, Reason> Choose(const std::vector<Route*>& gpus,
                                   const Load& load);
  Ticket Open(Route& route, Reason reason, const Load& load,
              Clock::time_point now);
  void Close(const Ticket& ticket, bool finished);
  void Send(const Ticket& ticket, std::shared_ptr<Batch> batch, Done done);

  const RouterOptions options_;
  mutable std::mutex mutex_;
  std::vector<Route> routes_;
};

}  // namespace sm4d

#endif  // SERVER_ENGINE_ROUTER_H_
