// Durations, sizes and network addresses, as people write them.

#ifndef COMMON_BASE_UNITS_H_
#define COMMON_BASE_UNITS_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/status.h"

namespace sm4d {

// Such as "90s", "15m", "12h", "30d" or "1d12h". At most 100 years.
absl::StatusOr<std::chrono::seconds> ParseDuration(std::string_view text);
// In the largest unit that divides it.
std::string DurationText(std::chrono::seconds duration);

// Such as "512 KiB", "64MiB" or "8 GB".
absl::StatusOr<uint64_t> ParseSize(std::string_view text);

struct HostPort {
  // With no brackets, even if it is an IPv6 address.
  std::string host;
  uint16_t port;
};

// "HOST:PORT" or "[IPV6]:PORT". The port is not zero.
absl::StatusOr<HostPort> ParseHostPort(std::string_view text);

}  // namespace sm4d

#endif  // COMMON_BASE_UNITS_H_
