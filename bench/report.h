// What every suite prints: one row a case, as a table or as JSON Lines.

#ifndef BENCH_REPORT_H_
#define BENCH_REPORT_H_

#include <optional>
#include <string>
#include <vector>

namespace sm4d::bench {

struct Measurement {
  // Above 1 means that ours is better. There must be a baseline.
  double Ratio() const {
    return lower_is_better ? *baseline / ours : ours / *baseline;
  }
  // There must be a target.
  bool MeetsTarget() const {
    if (baseline) return Ratio() >= *target;
    return lower_is_better ? ours <= *target : ours >= *target;
  }

  std::string name;
  double ours = 0;
  std::string unit;
  // Absent for a case that is only counted.
  std::optional<double> baseline;
  std::string baseline_name;
  bool lower_is_better = false;
  // The least ratio wanted or, with no baseline, the worst that `ours` may be.
  std::optional<double> target;
  std::optional<double> cycles_per_byte;
};

using LineFormat = std::string (*)(const Measurement&);
std::string JsonLine(const Measurement& measurement);

class Report {
 public:
  // With no `format` it prints a table. `filter` keeps the cases whose names
  // contain it.
  Report(LineFormat format, std::string filter);

  bool Wants(const std::string& name) const;
  void PrintHeading() const;
  void Add(const Measurement& measurement) const;
  // Context for a reader. With a format it goes to standard error.
  void Note(const std::string& text) const;

 private:
  LineFormat format_;
  std::string filter_;
};

double Median(std::vector<double> samples);

}  // namespace sm4d::bench

#endif  // BENCH_REPORT_H_
