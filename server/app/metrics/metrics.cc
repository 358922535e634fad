#include "server/app/metrics/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <array>
#include <mutex>
#include <optional>
#include <utility>

namespace sm4d {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Histogram;
using Buckets = Histogram::BucketBoundaries;

constexpr size_t kCodes = static_cast<size_t>(Code::kUnauthenticated) + 1;

}  // namespace

class SampleCollector : public prometheus::Collectable {
 public:
  explicit SampleCollector(Metrics::Source source)
      : source_(std::move(source)) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    prometheus::Registry registry;
    for (const Sample& sample : source_()) {
      const auto add = [&](auto builder) {
        builder.Name(sample.name)
            .Help(sample.help)
            .Register(registry)
            .Add(sample.labels)
            .Increment(sample.value);
      };
      sample.name.ends_with("_total") ? add(prometheus::BuildCounter())
                                      : add(prometheus::BuildGauge());
    }
    return registry.Collect();
  }

 private:
  Metrics::Source source_;
};

// Looking a series up by its labels would take longer than a small call does.
struct MethodSeries {
  std::array<Counter*, kCodes> calls = {};
  Histogram* seconds;
  Counter* bytes_in;
  Counter* bytes_out;
  Histogram* items = nullptr;
  Counter* failed_items = nullptr;
};

struct Metrics::State {
  template <typename Kind>
  Family<Kind>& Register(prometheus::detail::Builder<Kind> builder,
                         const char* name, const char* help) const {
    return builder.Name(name).Help(help).Register(*registry);
  }

  MethodSeries& SeriesOf(std::string_view method) {
    if (const auto found = methods.find(method); found != methods.end()) {
      return found->second;
    }
    const std::string name(method);
    return methods[name] = {
               .seconds =
                   &seconds.Add({{"method", name}},
                                Buckets{25e-6, 1e-4, 25e-5, 1e-3, 25e-4, 0.01,
                                        0.025, 0.1, 0.25, 1, 10, 100}),
               .bytes_in = &bytes.Add({{"method", name}, {"direction", "in"}}),
               .bytes_out =
                   &bytes.Add({{"method", name}, {"direction", "out"}})};
  }

  std::shared_ptr<prometheus::Registry> registry =
      std::make_shared<prometheus::Registry>();
  Family<Counter>& calls =
      Register(prometheus::BuildCounter(), "sm4d_calls_total",
               "Calls that ended, by gRPC status.");
  Family<Histogram>& seconds =
      Register(prometheus::BuildHistogram(), "sm4d_call_seconds",
               "From a call's admission to its result.");
  Family<Counter>& bytes =
      Register(prometheus::BuildCounter(), "sm4d_call_bytes_total",
               "Bytes of requests, and of the data in replies.");
  Family<Histogram>& items =
      Register(prometheus::BuildHistogram(), "sm4d_batch_items",
               "Items in each batch call.");
  Family<Counter>& failed_items =
      Register(prometheus::BuildCounter(), "sm4d_failed_items_total",
               "Items of batch calls that failed.");

  std::mutex mutex;
  std::map<std::string, MethodSeries, std::less<>> methods;
  std::shared_ptr<SampleCollector> collector;
  std::optional<prometheus::Exposer> exposer;
};

Metrics::Metrics() = default;
Metrics::~Metrics() = default;

absl::Status Metrics::Listen(const std::string& address, Source source) {
  auto state = std::make_unique<State>();
  try {
    state->exposer.emplace(
        std::vector<std::string>{"listening_ports", address, "num_threads", "4",
                                 "request_timeout_ms", "5000"});
  } catch (const std::exception&) {
    return Error(Code::kUnavailable,
                 "cannot serve metrics on {}; see that the address is this "
                 "machine's, and that the port is free",
                 Quoted(address));
  }
  state->collector = std::make_shared<SampleCollector>(std::move(source));
  state->exposer->RegisterCollectable(state->registry);
  state->exposer->RegisterCollectable(state->collector);
  state_ = std::move(state);
  return absl::OkStatus();
}

void Metrics::StopListening() {
  if (state_ != nullptr) state_->exposer.reset();
}

void Metrics::CountCall(std::string_view method, Code code, double seconds,
                        const CallCounts& counts) {
  if (state_ == nullptr) return;
  const std::scoped_lock lock(state_->mutex);
  MethodSeries& series = state_->SeriesOf(method);
  Counter*& calls = series.calls.at(static_cast<size_t>(code));
  if (calls == nullptr) {
    calls = &state_->calls.Add({{"method", std::string(method)},
                                {"code", absl::StatusCodeToString(code)}});
  }
  calls->Increment();
  series.seconds->Observe(seconds);
  series.bytes_in->Increment(static_cast<double>(counts.bytes_in));
  series.bytes_out->Increment(static_cast<double>(counts.bytes_out));
  if (counts.items == 0) return;
  if (series.items == nullptr) {
    const prometheus::Labels labels = {{"method", std::string(method)}};
    series.items = &state_->items.Add(
        labels, Buckets{1, 4, 16, 64, 256, 1024, 4096, 16384, 65536});
    series.failed_items = &state_->failed_items.Add(labels);
  }
  series.items->Observe(static_cast<double>(counts.items));
  series.failed_items->Increment(static_cast<double>(counts.failed_items));
}

}  // namespace sm4d
