// The cases that python_cases.py measures.

#include <fcntl.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "bench/suites.h"
#include "bench/testbed.h"

namespace sm4d::bench {

void RunPythonCases(const sm4::Backend& backend, const Report& report) {
  const std::string python = SM4D_CHECKOUT "/.toolchain/bench/bin/python";
  const auto programs =
      std::filesystem::canonical("/proc/self/exe").parent_path();
  const auto native = programs.parent_path() / "python";
  for (const char* name : {"python/read", "python/record", "tensors/load"}) {
    if (!report.Wants(name)) continue;
    if (!std::filesystem::exists(python) || !std::filesystem::exists(native)) {
      report.Note(fmt::format("SKIPPED: {}, which needs `./run build`", name));
      continue;
    }
    const Testbed bed(backend);
    const File out =
        Checked(File::Open(bed.Path("out"), O_WRONLY | O_CREAT, 0600));
    Child(
        {"/usr/bin/env", "PYTHONPATH=" + native.native(), python, "-B",
         std::string(SM4D_CHECKOUT) + "/bench/python_cases.py", programs, name},
        {0, out.descriptor(), 2})
        .Wait();
    std::ifstream lines(bed.Path("out"));
    for (std::string line; std::getline(lines, line);) {
      if (!line.starts_with('{')) continue;
      const auto found = nlohmann::json::parse(line);
      report.Add({.name = name,
                  .ours = found["ours"],
                  .unit = found["unit"],
                  .baseline = found["baseline"].get<double>(),
                  .baseline_name = found["baseline_name"],
                  .target = found["target"].get<double>()});
    }
  }
}

}  // namespace sm4d::bench
