// A program that a benchmark runs and measures. Errors are thrown.

#ifndef BENCH_CHILD_H_
#define BENCH_CHILD_H_

#include <sys/types.h>

#include <array>
#include <string>
#include <vector>

namespace sm4d::bench {

class Child {
 public:
  // `streams` become its standard input, output and error. It dies with this
  // process.
  explicit Child(std::vector<std::string> command,
                 std::array<int, 3> streams = {0, 1, 2});
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // Throws unless it exits with status 0.
  void Wait();

  // Both while it runs. The time is user and system, over all its threads.
  double CpuSeconds() const;
  double PeakResidentMebibytes() const;

 private:
  std::string name_;
  pid_t pid_;
};

}  // namespace sm4d::bench

#endif  // BENCH_CHILD_H_
