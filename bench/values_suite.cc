// HMAC-SM3, SIV and FF1 on one thread, in batches of short values.

#include <fmt/ranges.h>

#include "bench/interleave.h"
#include "bench/jmh.h"
#include "bench/peers/peer.h"
#include "bench/suites.h"
#include "bench/testbed.h"
#include "bench/workload.h"
#include "sm4/hmac_key.h"

namespace sm4d::bench {
namespace {

constexpr size_t kValues = 1024;

// `like` has all but the text.
std::vector<sm4::Job> JobsLike(const sm4::Job& like, Bytes input,
                               MutableBytes output) {
  std::vector<sm4::Job> jobs(kValues, like);
  for (size_t i = 0; i < kValues; ++i) {
    jobs[i].input =
        input.subspan(i * input.size() / kValues, input.size() / kValues);
    jobs[i].output =
        output.subspan(i * output.size() / kValues, output.size() / kValues);
  }
  return jobs;
}

void CompareValues(const sm4::Backend& backend, const Report& report,
                   const std::string& name, const sm4::Job& like,
                   size_t output_bytes, peers::Peer& peer, double target) {
  if (!report.Wants(name)) return;
  const std::vector<uint8_t> input = RandomBytes(kValues * 32);
  std::vector<uint8_t> output(kValues * output_bytes);
  std::vector<sm4::Job> jobs = JobsLike(like, input, output);
  const std::vector<std::function<void()>> sides = {
      [&] { sm4::Run(backend, jobs); }, [&] { peer.Run(jobs); }};
  sides[0]();
  const std::vector<uint8_t> ours = output;
  std::ranges::fill(output, 0);
  sides[1]();
  Require(output == ours, name);
  const std::vector<double> seconds = InterleavedSeconds(sides);
  report.Add({.name = name,
              .ours = kValues / seconds[0],
              .unit = "values/s",
              .baseline = kValues / seconds[1],
              .baseline_name = peer.name(),
              .target = target});
}

void CompareFf1(const sm4::Backend& backend, const Report& report) {
  constexpr size_t kDigits = 18;
  if (!report.Wants("ff1/18")) return;
  if (!HasJavaBenchmarks()) {
    return report.Note("SKIPPED: ff1/18, which needs `./run build`");
  }
  std::vector<uint16_t> input;
  for (const uint8_t byte : RandomBytes(kValues * kDigits)) {
    input.push_back(byte % 10);
  }
  std::vector<uint16_t> output(input.size());
  std::array<uint8_t, sm4::kKeyBytes> key_bytes = {};
  std::copy_n(input.rbegin(), key_bytes.size(), key_bytes.begin());
  const sm4::Key key(key_bytes);
  const size_t size = input.size() * sizeof(uint16_t);
  std::vector<sm4::Job> jobs =
      JobsLike({.op = sm4::Op::kFf1Encrypt, .key = &key},
               {reinterpret_cast<const uint8_t*>(input.data()), size},
               {reinterpret_cast<uint8_t*>(output.data()), size});
  const double seconds =
      InterleavedSeconds({[&] { sm4::Run(backend, jobs); }})[0];
  // BouncyCastle checks the first value.
  const double theirs = JmhCallsPerSecond(
      "ff1Theirs",
      {fmt::format("key={}", fmt::join(key_bytes, "")),
       fmt::format("digits={}", fmt::join(std::span(input).first(kDigits), "")),
       fmt::format("expected={}",
                   fmt::join(std::span(output).first(kDigits), ""))});
  report.Add({.name = "ff1/18",
              .ours = kValues / seconds,
              .unit = "values/s",
              .baseline = theirs,
              .baseline_name = kBouncyCastle,
              .target = 8});
}

}  // namespace

void RunValuesSuite(const sm4::Backend& backend, const Report& report) {
  report.Note(fmt::format("backend {}, one thread", backend.name));
  report.PrintHeading();
  const std::vector<uint8_t> bytes = RandomBytes(32);
  const sm4::HmacKey hmac_key(bytes);
  const sm4::Key first(Bytes(bytes).first<sm4::kKeyBytes>());
  const sm4::Key second(Bytes(bytes).last<sm4::kKeyBytes>());
  // As long as a deterministic record's, with no context.
  const std::vector<uint8_t> aad = RandomBytes(9);
  CompareValues(
      backend, report, "hmac/32",
      {.op = sm4::Op::kHmacSm3, .hmac_key = &hmac_key, .tag_size = 32}, 32,
      *peers::MakeOpenSslHmac(bytes), 3);
  CompareValues(backend, report, "siv/32",
                {.op = sm4::Op::kSivSeal,
                 .key = &first,
                 .aad = aad,
                 .tweak_key = &second},
                48, *peers::MakeLibgcrypt(sm4::Op::kSivSeal), 5);
  CompareFf1(backend, report);
}

}  // namespace sm4d::bench
