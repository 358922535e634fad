#include "server/engine/router.h"

#include <cmath>
#include <tuple>

namespace sm4d {
namespace {

// How far one Batch moves the estimate towards what it saw. Probes are rare, so
// they count for more.
constexpr double kLearningRate = 0.1;
constexpr double kProbeLearningRate = 0.5;
// An engine that is passed over gets a Batch now and then, so that an estimate
// that is too gloomy cannot last. Those may take this share of the time.
constexpr double kProbeShare = 0.02;
// One stall must not disgrace an engine.
constexpr double kMostSurprise = 4;

}  // namespace

// A Batch's Jobs, summed up.
struct Router::Load {
  explicit Load(const Batch& batch) : jobs(batch.jobs.size()) {
    for (const sm4::Job& job : batch.jobs) {
      const bool is_ctr = job.op == sm4::Op::kCtr;
      if (CostsLikeXts(job.op)) {
        xts_bytes += CostOf(job);
        ++xts_jobs;
      } else {
        (is_ctr ? ctr_bytes : gcm_bytes) += CostOf(job);
      }
      if (!is_ctr) longest_uncut = std::max(longest_uncut, CostOf(job));
      input_bytes += job.input.size();
    }
  }

  size_t cost_bytes() const { return ctr_bytes + gcm_bytes + xts_bytes; }

  // The seconds that it adds to a busy engine's work.
  double WorkAt(const Costs& costs) const {
    return std::max(ctr_bytes / costs.ctr_rate + gcm_bytes / costs.gcm_rate,
                    (jobs - xts_jobs) / costs.job_rate) +
           std::max(xts_bytes / costs.xts_rate, xts_jobs / costs.xts_job_rate);
  }

  size_t jobs;
  size_t input_bytes = 0;
  size_t ctr_bytes = 0;
  size_t gcm_bytes = 0;
  size_t xts_bytes = 0;
  size_t xts_jobs = 0;
  size_t longest_uncut = 0;
};

Router::Router(const std::vector<Candidate>& candidates, RouterOptions options)
    : options_(std::move(options)), routes_(candidates.size()) {
  for (size_t i = 0; i < candidates.size(); ++i) {
    static_cast<Candidate&>(routes_[i]) = candidates[i];
  }
}

void Router::Submit(std::shared_ptr<Batch> batch, Done done) {
  const Load load(*batch);
  const bool bulk = batch->urgency.priority == Priority::kBulk;
  Reason reason = bulk ? Reason::kNoGpu : Reason::kInteractive;
  std::vector<Route*> gpus;
  for (size_t i = 1; bulk && i < routes_.size(); ++i) {
    const Engine& gpu = *routes_[i].engine;
    if (!gpu.health().ok()) continue;
    reason = Reason::kUnsupported;
    if (std::ranges::all_of(batch->jobs, [&](const sm4::Job& job) {
          return gpu.Supports(job);
        })) {
      gpus.push_back(&routes_[i]);
    }
  }

  const Clock::time_point now = bulk ? options_.now() : Clock::time_point();
  std::unique_lock lock(mutex_);
  Route* route = routes_.data();
  if (!gpus.empty()) std::tie(route, reason) = Choose(gpus, load);
  const Ticket ticket = Open(*route, reason, load, now);
  lock.unlock();
  Send(ticket, std::move(batch), std::move(done));
}

// A Batch is no sooner done than its longest slice, which has only one of the
// engine's threads.
double Router::Predict(const Route& route, const Load& load) {
  const size_t bytes = std::max<size_t>(load.cost_bytes(), 1);
  const double slice =
      std::max(load.longest_uncut, std::min(bytes, kSliceBytes));
  const double narrowness = slice * route.engine->info().width / bytes;
  return route.costs.latency + route.backlog +
         load.WorkAt(route.costs) * std::max(narrowness, 1.0);
}

std::pair<Router::Route*, Reason> Router::Choose(
    const std::vector<Route*>& gpus, const Load& load) {
  std::vector<Route*> open;
  for (Route* gpu : gpus) {
    if (gpu->bytes_in_hand < options_.gpu_queue_bytes) open.push_back(gpu);
  }
  if (open.empty()) return {routes_.data(), Reason::kGpuFull};
  if (!options_.prefer_gpu) open.push_back(routes_.data());

  const auto expected = [&](const Route* route) {
    return Predict(*route, load) * route->slowdown;
  };
  Route* chosen = std::ranges::min(open, {}, expected);
  Reason reason = options_.prefer_gpu ? Reason::kPreferred : Reason::kFastest;
  const double least = expected(chosen);
  for (Route* route : open) {
    if (route == chosen) continue;
    route->passed_over += least;
    if (reason != Reason::kProbe && route->bytes_in_hand == 0 &&
        load.cost_bytes() >= kSliceBytes &&
        route->passed_over * kProbeShare >= expected(route)) {
      chosen = route;
      reason = Reason::kProbe;
    }
  }
  chosen->passed_over = 0;
  return {chosen, reason};
}

// Interactive work passes the backlog, so it neither joins it nor says how fast
// it moves.
Router::Ticket Router::Open(Route& route, Reason reason, const Load& load,
                            Clock::time_point now) {
  ++route.totals.batches[static_cast<size_t>(reason)];
  Ticket ticket = {&route, reason, load.jobs, load.input_bytes};
  if (reason == Reason::kInteractive) return ticket;
  ticket.cost_bytes = load.cost_bytes();
  ticket.work = load.WorkAt(route.costs);
  ticket.predicted = Predict(route, load);
  ticket.start = now;
  route.backlog += ticket.work;
  route.bytes_in_hand += ticket.cost_bytes;
  return ticket;
}

void Router::Close(const Ticket& ticket, bool finished) {
  const std::scoped_lock lock(mutex_);
  Route& route = *ticket.route;
  route.bytes_in_hand -= ticket.cost_bytes;
  // Rounding errors must not build up.
  route.backlog = route.bytes_in_hand == 0 ? 0 : route.backlog - ticket.work;
  if (!finished) return;
  route.totals.jobs += ticket.jobs;
  route.totals.bytes += ticket.input_bytes;
  if (ticket.predicted <= 0) return;
  const std::chrono::duration<double> took = options_.now() - ticket.start;
  const double surprise = took.count() / (ticket.predicted * route.slowdown);
  route.slowdown *= std::pow(
      std::clamp(surprise, 1 / kMostSurprise, kMostSurprise),
      ticket.reason == Reason::kProbe ? kProbeLearningRate : kLearningRate);
}

void Router::Send(const Ticket& ticket, std::shared_ptr<Batch> batch,
                  Done done) {
  ticket.route->engine->Submit(
      batch, [this, ticket, batch,
              done = std::move(done)](absl::Status status) mutable {
        Close(ticket, status.ok());
        if (!absl::IsUnavailable(status)) return done(std::move(status));
        std::unique_lock lock(mutex_);
        const Ticket again =
            Open(routes_[0], Reason::kRerun, Load(*batch), options_.now());
        lock.unlock();
        Send(again, std::move(batch), std::move(done));
      });
}

size_t Router::BatchBytes(bool cpu_only) const {
  size_t bytes = 0;
  for (const Route& route :
       std::span(routes_).first(cpu_only ? 1 : routes_.size())) {
    if (!route.engine->health().ok()) continue;
    bytes = std::max(bytes, route.engine->info().batch_bytes);
  }
  return bytes;
}

std::vector<EngineStatus> Router::status() const {
  std::vector<EngineStatus> engines;
  for (const Route& route : routes_) {
    const absl::Status health = route.engine->health();
    const std::scoped_lock lock(mutex_);
    EngineStatus& engine = engines.emplace_back(route.totals);
    engine.info = route.engine->info();
    engine.health = health;
    engine.costs = {.latency = route.costs.latency * route.slowdown,
                    .ctr_rate = route.costs.ctr_rate / route.slowdown,
                    .gcm_rate = route.costs.gcm_rate / route.slowdown,
                    .job_rate = route.costs.job_rate / route.slowdown,
                    .xts_rate = route.costs.xts_rate / route.slowdown,
                    .xts_job_rate = route.costs.xts_job_rate / route.slowdown};
  }
  return engines;
}

}  // namespace sm4d
