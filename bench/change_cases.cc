// What a change to the keys, tokens or grants costs the daemon as they grow.

#include <functional>

#include "bench/suites.h"
#include "bench/testbed.h"
#include "client/cpp/access_admin.h"

namespace sm4d::bench {
namespace {

constexpr int kChanges = 100'000;
constexpr int kSampledChanges = 5000;

using MakeChange = std::function<void(const Client&, const std::string& name)>;

void MeasureChanges(const sm4::Backend& backend, const Report& report,
                    const std::string& what, const MakeChange& change) {
  const std::string total = "changes/" + what;
  const std::string last = total + "-last";
  if (!report.Wants(total) && !report.Wants(last)) return;
  const Testbed bed(backend);
  int made = 0;
  const auto cpu_seconds_of = [&](int count) {
    const double before = bed.daemon().CpuSeconds();
    for (const int end = made + count; made < end; ++made) {
      change(bed.client(), fmt::format("name{}", made));
    }
    return bed.daemon().CpuSeconds() - before;
  };
  const double first = cpu_seconds_of(kSampledChanges);
  const double between = cpu_seconds_of(kChanges - 2 * kSampledChanges);
  const double final = cpu_seconds_of(kSampledChanges);
  report.Add({.name = total,
              .ours = first + between + final,
              .unit = "CPU s for 100,000",
              .lower_is_better = true,
              .target = 300});
  report.Add({.name = last,
              .ours = 1e3 * final / kSampledChanges,
              .unit = "CPU ms",
              .baseline = 1e3 * first / kSampledChanges,
              .baseline_name = "the first",
              .lower_is_better = true,
              .target = 0.5});
}

}  // namespace

void RunChangeCases(const sm4::Backend& backend, const Report& report) {
  MeasureChanges(backend, report, "keys",
                 [](const Client& client, const std::string& name) {
                   Check(client.CreateKey(name).status());
                 });
  MeasureChanges(backend, report, "tokens",
                 [](const Client& client, const std::string& name) {
                   Check(AccessAdmin(client).CreateToken(name).status());
                 });
  MeasureChanges(backend, report, "grants",
                 [](const Client& client, const std::string& name) {
                   const std::vector<std::string> operations = {"encrypt"};
                   Check(AccessAdmin(client).AddGrants(name, operations, name));
                 });
}

}  // namespace sm4d::bench
