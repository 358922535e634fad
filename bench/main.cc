// sm4bench: measures sm4d beside its peers, in one run.

#include <sched.h>

#include <CLI/CLI.hpp>
#include <exception>
#include <iostream>

#include "bench/suites.h"

namespace {

// Child processes inherit this.
void PinToTwoCores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return;
  for (int cpu = CPU_SETSIZE - 1; CPU_COUNT(&allowed) > 2; --cpu) {
    CPU_CLR(cpu, &allowed);
  }
  sched_setaffinity(0, sizeof(allowed), &allowed);
}

int Main(int argc, char** argv) {
  CLI::App app("Measures sm4d beside its peers, in one run.", "sm4bench");
  std::string suite;
  std::string filter;
  std::string backend_name(sm4::BestBackend().name);
  bool json = false;
  app.add_option("suite", suite)
      ->required()
      ->check(CLI::IsMember({"cpu", "service"}));
  app.add_flag("--json", json, "Print one JSON object a line");
  app.add_option("--filter", filter, "Run only cases whose name contains this");
  app.add_option("--cpu-backend", backend_name, "Measure this backend");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  const sm4::Backend* backend = sm4::FindBackend(backend_name);
  if (backend == nullptr || !sm4::IsSupported(*backend)) {
    throw std::runtime_error("this CPU has no backend " + backend_name +
                             "; see sm4d --list-backends");
  }
  PinToTwoCores();
  const sm4d::bench::Report report(json, filter);
  if (suite == "cpu") sm4d::bench::RunCpuSuite(*backend, report);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "sm4bench: " << error.what() << '\n';
    return 1;
  }
}
