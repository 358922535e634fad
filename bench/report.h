// What every suite prints: one row a case, as a table or as JSON Lines.

#ifndef BENCH_REPORT_H_
#define BENCH_REPORT_H_

#include <optional>
#include <string>
#include <vector>

namespace sm4d::bench {

struct Measurement {
  std::string name;
  double ours = 0;
  std::string unit;
  // Absent for a case that is only counted.
  std::optional<double> baseline;
  std::string baseline_name;
  bool lower_is_better = false;
  // The least ratio wanted or, with no baseline, the most that `ours` may be.
  std::optional<double> target;
  std::optional<double> cycles_per_byte;
};

class Report {
 public:
  // `filter` keeps the cases whose names contain it.
  Report(bool json, std::string filter);

  bool Wants(const std::string& name) const;
  void PrintHeading() const;
  void Add(const Measurement& measurement) const;
  // Context for a reader. With JSON it goes to standard error.
  void Note(const std::string& text) const;

 private:
  bool json_;
  std::string filter_;
};

double Median(std::vector<double> samples);

}  // namespace sm4d::bench

#endif  // BENCH_REPORT_H_
