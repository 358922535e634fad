// Records through the real daemon, with a token and the audit log.

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <future>
#include <map>
#include <thread>

#include "bench/suites.h"
#include "bench/traffic.h"
#include "bench/vault.h"
#include "bench/workload.h"
#include "client/cpp/batches.h"

namespace sm4d::bench {
namespace {

constexpr char kAudited[] = "audit.enabled = true\n";
constexpr size_t kBatchItems = 1000;
constexpr size_t kCallers = 4;
constexpr size_t kValueBytes = 64;

std::string RandomText(size_t size) {
  return std::string(AsText(RandomBytes(size)));
}

std::vector<std::string> RandomValues(size_t size) {
  const std::string all = RandomText(kBatchItems * size);
  std::vector<std::string> values(kBatchItems);
  for (size_t i = 0; i < kBatchItems; ++i) {
    values[i] = all.substr(i * size, size);
  }
  return values;
}

// Each caller repeats `work`, which handles one batch, for about half a second.
// `reply` becomes one of its results.
double ItemsACpuSecond(const Child& server, size_t callers, auto& reply,
                       const auto& work) {
  const double before = server.CpuSeconds();
  const auto end = std::chrono::steady_clock::now() + Seconds(0.5);
  std::atomic<size_t> items = 0;
  const auto repeat = [&] {
    for (;; items += kBatchItems) {
      auto last = work();
      if (std::chrono::steady_clock::now() < end) continue;
      items += kBatchItems;
      return last;
    }
  };
  std::vector<std::future<decltype(work())>> running(callers);
  for (auto& caller : running) caller = std::async(std::launch::async, repeat);
  for (auto& caller : running) reply = caller.get();
  return static_cast<double>(items) / (server.CpuSeconds() - before);
}

void MeasureBatches(const sm4::Backend& backend, const Report& report) {
  const Testbed bed(backend, kAudited);
  const Client client = Checked(Client::Connect(WithToken(bed)));
  const std::vector<std::string> values = RandomValues(kValueBytes);
  const std::vector<std::string> contexts = RandomValues(16);
  std::vector<std::string> keys(100);
  for (size_t i = 0; i < keys.size(); ++i) {
    keys[i] =
        Checked(bed.client().CreateKey(fmt::format("tenant/{}", i))).name();
  }
  struct Case {
    const char* name;
    size_t keys;
    bool has_contexts;
    size_t callers = kCallers;
    std::vector<double> rates;
  };
  Case cases[] = {{"batch/64", 1, false},
                  {"batch/64-contexts", 1, true},
                  {"batch/64-100-keys", keys.size(), false},
                  {"batch/64-100-keys-contexts", keys.size(), true},
                  {"batch/64-one-caller", 1, false, 1}};
  const std::unique_ptr<Vault> vault = Vault::Start(bed);
  if (!vault) report.Note("Vault is not installed; `./run build` installs it");
  const std::string vault_batch = Vault::BatchOf(values);

  std::map<size_t, std::vector<double>> vault_rates;
  for (int round = 0; round < 7; ++round) {
    for (Case& one : cases) {
      std::vector<ValueToEncrypt> items(kBatchItems);
      for (size_t i = 0; i < kBatchItems; ++i) {
        items[i] = {keys[i % one.keys], values[i]};
        if (one.has_contexts) items[i].context = contexts[i];
      }
      ItemResults records;
      one.rates.push_back(ItemsACpuSecond(
          bed.daemon(), one.callers, records,
          [&] { return Checked(client.EncryptRecords(items)); }));
      for (size_t i = 0; i < kBatchItems; i += 37) {
        Require(Checked(client.DecryptRecord(Checked(records[i]),
                                             items[i].context)) == values[i],
                "the daemon");
      }
    }
    if (!vault) continue;
    for (const size_t callers : {size_t{1}, kCallers}) {
      std::string reply;
      vault_rates[callers].push_back(
          ItemsACpuSecond(vault->server(), callers, reply,
                          [&] { return vault->Encrypt(vault_batch); }));
      vault->CheckOpens(reply, vault_batch);
    }
  }
  for (const Case& one : cases) {
    Measurement result = {
        .name = one.name, .ours = Median(one.rates), .unit = "items/CPU s"};
    if (vault) {
      result.baseline = Median(vault_rates[one.callers]);
      result.baseline_name = vault->Name() + ", one key, no context";
      if (&one == cases) result.target = 25;
    }
    report.Add(result);
  }
}

v1::EncryptRecordRequest SmallRequest() {
  v1::EncryptRecordRequest request;
  request.set_key(Testbed::kKey);
  request.set_plaintext(RandomText(kValueBytes));
  return request;
}

void MeasureUnary(const sm4::Backend& backend, const Report& report) {
  constexpr char kMethod[] = "/sm4d.v1.RecordService/EncryptRecord";
  constexpr size_t kCalls = 32;
  const Testbed bed(backend, kAudited);
  ClientOptions to = WithToken(bed);
  const v1::EncryptRecordRequest request = SmallRequest();
  const std::vector<Errand> ours = {{to, kMethod, request}};
  to.address = bed.echo_socket();
  const std::vector<Errand> echo = {{to, kMethod, request}};

  std::vector<double> our_rates;
  std::vector<double> echo_rates;
  for (int round = 0; round < 9; ++round) {
    our_rates.push_back(KeepBusy(ours, kCalls, Seconds(0.7)).GoodRate());
    echo_rates.push_back(KeepBusy(echo, kCalls, Seconds(0.7)).GoodRate());
  }
  report.Add({.name = "unary/64",
              .ours = Median(our_rates),
              .unit = "calls/s",
              .baseline = Median(echo_rates),
              .baseline_name = "the echo",
              .target = 0.8});
}

// Streams that go as fast as they can, for as long as this lasts.
class BulkLoad : private Sink {
 public:
  explicit BulkLoad(const ClientOptions& to) {
    for (std::future<void>& stream : streams_) {
      stream = std::async(std::launch::async, [this, to] {
        const Client client = Checked(Client::Connect(to));
        while (!stopping_) {
          StringSource source(input_);
          Check(client.EncryptObject(Testbed::kKey, "", source, *this));
        }
      });
    }
  }
  ~BulkLoad() override { stopping_ = true; }

  double BytesASecondDuring(const auto& work) const {
    const auto start = std::chrono::steady_clock::now();
    const size_t before = bytes_;
    work();
    return static_cast<double>(bytes_ - before) /
           Seconds(std::chrono::steady_clock::now() - start).count();
  }

 private:
  absl::Status Write(const absl::Cord& data) override {
    bytes_ += data.size();
    return absl::OkStatus();
  }

  const std::string input_ = RandomText(256 * kMebibyte);
  std::atomic<size_t> bytes_ = 0;
  std::atomic<bool> stopping_ = false;
  std::array<std::future<void>, 4> streams_;
};

// The streams go through the daemon all along, so both meet the same load.
void MeasureLatency(const sm4::Backend& backend, const Report& report) {
  const Testbed bed(backend, kAudited);
  ClientOptions to = WithToken(bed);
  const BulkLoad load(to);
  const Client ours = Checked(Client::Connect(to));
  to.address = bed.echo_socket();
  const Client echo = Checked(Client::Connect(to));
  const std::string value = RandomText(kValueBytes);
  const auto probe = [&](const Client& client, std::vector<double>& times) {
    for (int call = 0; call < 200; ++call) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      const auto start = std::chrono::steady_clock::now();
      Checked(client.EncryptRecord(Testbed::kKey, value));
      times.push_back(
          1e3 * Seconds(std::chrono::steady_clock::now() - start).count());
    }
  };

  std::vector<double> our_times;
  std::vector<double> echo_times;
  std::vector<double> rates_alone;
  std::vector<double> rates_beside;
  for (int round = 0; round < 15; ++round) {
    rates_alone.push_back(load.BytesASecondDuring(
        [] { std::this_thread::sleep_for(Seconds(0.4)); }));
    rates_beside.push_back(
        load.BytesASecondDuring([&] { probe(ours, our_times); }));
    probe(echo, echo_times);
  }
  const auto p99 = [](std::vector<double>& times) {
    std::ranges::sort(times);
    return times[times.size() * 99 / 100];
  };
  report.Add({.name = "latency/p99",
              .ours = p99(our_times),
              .unit = "ms",
              .baseline = p99(echo_times),
              .baseline_name = "the echo, beside the same streams",
              .lower_is_better = true,
              .target = 0.5});
  report.Add({.name = "latency/bulk-rate",
              .ours = Median(rates_beside) / 1e6,
              .unit = "MB/s",
              .baseline = Median(rates_alone) / 1e6,
              .baseline_name = "those streams with no small calls",
              .target = 0.8});
}

// Each connection opens records of its own, so a reply that strays is wrong. A
// long context, sent once, makes a call cost the daemon far more than it does
// the client, which could not otherwise outrun it on the same cores.
Errand Opening(const Testbed& bed, const ClientOptions& to) {
  const std::string context = RandomText(2900);
  const std::vector<std::string> values = RandomValues(kValueBytes);
  std::vector<ValueToEncrypt> items(kBatchItems);
  for (size_t i = 0; i < kBatchItems; ++i) {
    items[i] = {Testbed::kKey, values[i], context};
  }
  const ItemResults records = Checked(bed.client().EncryptRecords(items));
  v1::DecryptRecordsRequest request;
  AppendItem(context, *request.mutable_contexts());
  v1::DecryptRecordsResponse response;
  for (size_t i = 0; i < kBatchItems; ++i) {
    AppendItem(Checked(records[i]), *request.mutable_records());
    AppendItem(values[i], *response.mutable_plaintexts());
    response.mutable_statuses()->add_codes(0);
  }
  Errand errand(to, "/sm4d.v1.RecordService/DecryptRecords", request);
  errand.expected = response.SerializeAsString();
  return errand;
}

void MeasureOverload(const sm4::Backend& backend, const Report& report) {
  constexpr size_t kConnections = 1000;
  // The least that allows so many.
  constexpr int kMemoryMebibytes = 2000;
  const char* const shorter = std::getenv("SM4BENCH_OVERLOAD_SECONDS");
  const Seconds time(shorter != nullptr ? std::stod(shorter) : 300);
  rlimit descriptors = {};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);

  const Testbed bed(backend, fmt::format("{}limits.memory = '{}MiB'", kAudited,
                                         kMemoryMebibytes));
  const ClientOptions to = WithToken(bed);
  std::vector<Errand> errands;
  while (errands.size() < kConnections) errands.push_back(Opening(bed, to));
  const auto capacity = [&errands] {
    std::vector<double> rates(9);
    for (double& rate : rates) {
      rate = KeepBusy(errands, 16, Seconds(1)).GoodRate();
    }
    return Median(rates);
  };
  const double before = capacity();
  const Tally tally = Offer(errands, 2 * before, time);
  // The daemon may still be reading calls that the client has given up.
  KeepBusy(errands, 16, Seconds(2));
  const double after = capacity();

  const size_t calls =
      tally.good + tally.wrong + tally.refused + tally.late + tally.failed;
  report.Note(fmt::format(
      "overload: {} connections offered {:.2f} times the {:.0f} batches a "
      "second "
      "that can be served, for {:.0f} s; {} served, {} refused (in a median of "
      "{:.0f} ms), {} past their deadline",
      kConnections, static_cast<double>(calls) / time.count() / before, before,
      time.count(), tally.good, tally.refused,
      tally.refused == 0 ? 0 : 1e3 * Median(tally.refusal_seconds),
      tally.late));
  report.Add({.name = "overload/wrong-answers",
              .ours = static_cast<double>(tally.wrong + tally.failed),
              .unit = "calls",
              .lower_is_better = true,
              .target = 0});
  report.Add({.name = "overload/memory",
              .ours = bed.daemon().PeakResidentMebibytes(),
              .unit = "MiB",
              .lower_is_better = true,
              .target = kMemoryMebibytes});
  report.Add({.name = "overload/afterwards",
              .ours = after,
              .unit = "calls/s",
              .baseline = before,
              .baseline_name = "the same daemon before",
              .target = 0.9});
}

}  // namespace

void RunCallCases(const sm4::Backend& backend, const Report& report) {
  const auto wants = [&report](std::initializer_list<const char*> names) {
    return std::ranges::any_of(
        names, [&report](const char* name) { return report.Wants(name); });
  };
  if (wants({"batch/64-contexts", "batch/64-100-keys-contexts",
             "batch/64-one-caller"})) {
    MeasureBatches(backend, report);
  }
  if (wants({"unary/64"})) MeasureUnary(backend, report);
  if (wants({"latency/p99", "latency/bulk-rate"})) {
    MeasureLatency(backend, report);
  }
  if (wants({"overload/wrong-answers", "overload/memory",
             "overload/afterwards"})) {
    MeasureOverload(backend, report);
  }
}

}  // namespace sm4d::bench
