#include "bench/report.h"

#include <algorithm>
#include <format>
#include <iostream>
#include <nlohmann/json.hpp>
#include <utility>

namespace sm4d::bench {
namespace {

// Above 1 means that ours is better.
double Ratio(const Measurement& m, double baseline) {
  return m.lower_is_better ? baseline / m.ours : m.ours / baseline;
}

std::string Number(double value) {
  return std::format("{:.{}f}", value, value >= 100 ? 0 : 2);
}

std::string JsonLine(const Measurement& m) {
  nlohmann::ordered_json line = {
      {"case", m.name}, {"ours", m.ours}, {"unit", m.unit}};
  if (m.baseline) {
    line["baseline"] = *m.baseline;
    line["baseline_name"] = m.baseline_name;
    line["ratio"] = Ratio(m, *m.baseline);
  }
  if (m.target) line["target"] = *m.target;
  if (m.cycles_per_byte) line["cycles_per_byte"] = *m.cycles_per_byte;
  return line.dump();
}

constexpr std::string_view kColumns =
    "{:28} {:>8} {:8} {:>6} {:>8} {:>6} {:>12}  {}";

std::string TableLine(const Measurement& m) {
  std::string target;
  if (m.target) {
    const bool met =
        m.baseline ? Ratio(m, *m.baseline) >= *m.target : m.ours <= *m.target;
    target = std::format("{} {}", *m.target, met ? "met" : "MISSED");
  }
  return std::format(kColumns, m.name, Number(m.ours), m.unit,
                     m.cycles_per_byte ? Number(*m.cycles_per_byte) : "",
                     m.baseline ? Number(*m.baseline) : "",
                     m.baseline ? Number(Ratio(m, *m.baseline)) : "", target,
                     m.baseline_name);
}

}  // namespace

Report::Report(bool json, std::string filter)
    : json_(json), filter_(std::move(filter)) {}

bool Report::Wants(const std::string& name) const {
  return name.find(filter_) != std::string::npos;
}

void Report::PrintHeading() const {
  if (json_) return;
  Note(std::format(kColumns, "case", "ours", "unit", "cyc/B", "baseline",
                   "ratio", "target", "baseline is"));
}

void Report::Add(const Measurement& measurement) const {
  std::cout << (json_ ? JsonLine(measurement) : TableLine(measurement)) << '\n'
            << std::flush;
}

void Report::Note(const std::string& text) const {
  (json_ ? std::cerr : std::cout) << text << '\n' << std::flush;
}

double Median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

}  // namespace sm4d::bench
