#include "bench/report.h"

#include <algorithm>
#include <format>
#include <iostream>
#include <utility>

namespace sm4d::bench {
namespace {

std::string Number(double value) {
  return std::format("{:.{}f}", value, value >= 100 ? 0 : 2);
}

constexpr std::string_view kColumns =
    "{:28} {:>8} {:8} {:>6} {:>8} {:>6} {:>12}  {}";

std::string TableLine(const Measurement& m) {
  std::string target;
  if (m.target) {
    target =
        std::format("{} {}", *m.target, m.MeetsTarget() ? "met" : "MISSED");
  }
  return std::format(kColumns, m.name, Number(m.ours), m.unit,
                     m.cycles_per_byte ? Number(*m.cycles_per_byte) : "",
                     m.baseline ? Number(*m.baseline) : "",
                     m.baseline ? Number(m.Ratio()) : "", target,
                     m.baseline_name);
}

}  // namespace

Report::Report(LineFormat format, std::string filter)
    : format_(format), filter_(std::move(filter)) {}

bool Report::Wants(const std::string& name) const {
  return name.find(filter_) != std::string::npos;
}

void Report::PrintHeading() const {
  if (format_ != nullptr) return;
  Note(std::format(kColumns, "case", "ours", "unit", "cyc/B", "baseline",
                   "ratio", "target", "baseline is"));
}

void Report::Add(const Measurement& measurement) const {
  std::cout << (format_ != nullptr ? format_ : TableLine)(measurement) << '\n'
            << std::flush;
}

void Report::Note(const std::string& text) const {
  (format_ != nullptr ? std::cerr : std::cout) << text << '\n' << std::flush;
}

double Median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

}  // namespace sm4d::bench
