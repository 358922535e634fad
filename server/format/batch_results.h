// What a batch of items comes to, whatever their format.

#ifndef SERVER_FORMAT_BATCH_RESULTS_H_
#define SERVER_FORMAT_BATCH_RESULTS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "common/base/status.h"

namespace sm4d {

// In the order of the items. A failed item has length zero.
struct BatchResults {
  std::string data;
  std::vector<uint32_t> lengths;
  std::vector<absl::Status> statuses;
};

}  // namespace sm4d

#endif  // SERVER_FORMAT_BATCH_RESULTS_H_
