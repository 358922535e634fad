#include <nlohmann/json.hpp>

#include "bench/report.h"

namespace sm4d::bench {

std::string JsonLine(const Measurement& m) {
  nlohmann::ordered_json line = {
      {"case", m.name}, {"ours", m.ours}, {"unit", m.unit}};
  if (m.baseline) {
    line["baseline"] = *m.baseline;
    line["baseline_name"] = m.baseline_name;
    line["ratio"] = m.Ratio();
  }
  if (m.target) {
    line["target"] = *m.target;
    line["met"] = m.MeetsTarget();
  }
  if (m.cycles_per_byte) line["cycles_per_byte"] = *m.cycles_per_byte;
  return line.dump();
}

}  // namespace sm4d::bench
