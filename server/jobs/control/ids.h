// The ids and times of the jobs database.

#ifndef SERVER_JOBS_CONTROL_IDS_H_
#define SERVER_JOBS_CONTROL_IDS_H_

#include <absl/strings/ascii.h>

#include <algorithm>
#include <chrono>
#include <string>

#include "common/format/primitives.h"

namespace sm4d {

inline absl::StatusOr<std::string> NewHexId() {
  std::array<uint8_t, 8> random = {};
  SM4D_RETURN_IF_ERROR(FillRandom(random));
  return Hex(random);
}

// Nothing else need be looked up, and PostgreSQL would refuse some texts.
inline bool IsHexId(std::string_view text) {
  return text.size() <= 64 && std::ranges::all_of(text, absl::ascii_isxdigit);
}

inline int64_t MillisecondsNow() {
  return std::chrono::duration_cast<std::chrono::milliseconds>(
             std::chrono::system_clock::now().time_since_epoch())
      .count();
}

}  // namespace sm4d

#endif  // SERVER_JOBS_CONTROL_IDS_H_
