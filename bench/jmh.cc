#include "bench/jmh.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "bench/report.h"
#include "bench/testbed.h"

namespace sm4d::bench {
namespace {

constexpr char kJava[] = SM4D_CHECKOUT "/.toolchain/interop/lib/jvm/bin/java";
constexpr char kJavaTarget[] = SM4D_CHECKOUT "/bench/java/target";

}  // namespace

bool HasJavaBenchmarks() {
  return std::filesystem::exists(kJava) && std::filesystem::exists(kJavaTarget);
}

double JmhCallsPerSecond(const std::string& method,
                         const std::vector<std::string>& parameters,
                         const std::string& server) {
  const ScratchFolder folder;
  const std::string results = folder.path / "results";
  std::vector<std::string> command = {
      "/usr/bin/env",
      "SM4D_SERVER=" + server,
      kJava,
      "-cp",
      fmt::format("{0}/classes:{0}/dependency/*", kJavaTarget),
      "org.openjdk.jmh.Main",
      method,
      "-v=SILENT",
      "-foe=true",
      "-rf=json",
      "-rff=" + results};
  for (const std::string& parameter : parameters) {
    command.insert(command.end(), {"-p", parameter});
  }
  Child(command).Wait();
  std::ifstream file(results);
  return Median(
      nlohmann::json::parse(file).at(0)["primaryMetric"]["rawData"].at(0));
}

}  // namespace sm4d::bench
