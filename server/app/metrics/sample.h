// One figure that a part of the daemon reports when it is scraped.

#ifndef SERVER_APP_METRICS_SAMPLE_H_
#define SERVER_APP_METRICS_SAMPLE_H_

#include <map>
#include <string>

namespace sm4d {

struct Sample {
  // Such as "sm4d_open_streams". One that ends in "_total" is a counter.
  std::string name;
  std::string help;
  double value;
  std::map<std::string, std::string> labels;
};

}  // namespace sm4d

#endif  // SERVER_APP_METRICS_SAMPLE_H_
