// Sizes and offsets on the command line.

#ifndef CLIENT_CLI_BYTE_COUNTS_H_
#define CLIENT_CLI_BYTE_COUNTS_H_

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/units.h"

namespace sm4d::cli {

// As ParseSize, but also a bare number and, as disk tools have it, K, M, G or T
// for KiB and so on.
inline std::optional<uint64_t> ParseByteCount(std::string_view text) {
  uint64_t count = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] =
      std::from_chars(text.data(), text.data() + text.size(), count);
  if (error == std::errc() && stop == end) return count;
  for (const char* ending : {"", "iB"}) {
    const auto size = ParseSize(std::string(text) + ending);
    if (size.ok()) return *size;
  }
  return std::nullopt;
}

}  // namespace sm4d::cli

#endif  // CLIENT_CLI_BYTE_COUNTS_H_
