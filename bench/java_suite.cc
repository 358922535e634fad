// The Java client and provider, beside BouncyCastle and Hutool.

#include "bench/jmh.h"
#include "bench/suites.h"
#include "bench/testbed.h"

namespace sm4d::bench {

void RunJavaSuite(const sm4::Backend& backend, const Report& report) {
  if (!HasJavaBenchmarks() || &backend != &sm4::BestBackend()) {
    throw std::runtime_error(
        "it needs `./run build`, and the CPU's best backend");
  }
  struct JavaCase {
    std::string name;
    std::string method;
    // Of each call. With none, calls are counted.
    size_t bytes;
    const char* peer;
    double target;
  };
  const bool has_gfni = backend.name.starts_with("gfni");
  const JavaCase cases[] = {
      {"jca/gcm-16384", "gcm", 16384, kBouncyCastle, has_gfni ? 20.0 : 10.0},
      {"jca/gcm-64", "gcm", 64, kBouncyCastle, 2},
      {"stream/read", "read", 16 * kMebibyte, kBouncyCastle,
       has_gfni ? 15.0 : 8.0},
      {"record/32", "record", 0, "Hutool 5.8.48, bare ECB", 0.5}};
  const Testbed bed(backend);
  report.Note(fmt::format("backend {}, one thread, OpenJDK 21", backend.name));
  report.PrintHeading();
  for (const JavaCase& test : cases) {
    if (!report.Wants(test.name)) continue;
    const auto rate = [&](const char* side) {
      return JmhCallsPerSecond(test.method + side,
                               {fmt::format("size={}", test.bytes)},
                               bed.client().address()) *
             (test.bytes == 0 ? 1 : static_cast<double>(test.bytes) / 1e6);
    };
    report.Add({.name = test.name,
                .ours = rate("Ours"),
                .unit = test.bytes == 0 ? "calls/s" : "MB/s",
                .baseline = rate("Theirs"),
                .baseline_name = test.peer,
                .target = test.target});
  }
}

}  // namespace sm4d::bench
