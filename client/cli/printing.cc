#include "client/cli/printing.h"

#include <fmt/chrono.h>
#include <unistd.h>

#include <algorithm>

#include "common/base/file.h"

namespace sm4d::cli {

absl::Status Printer::Print(const Json& json, const std::string& text) const {
  SM4D_ASSIGN_OR_RETURN(const File out,
                        File::Duplicate(STDOUT_FILENO, "standard output"));
  if (!json_) return out.Write(AsBytes(text));
  return out.Write(AsBytes(
      json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n"));
}

std::string Aligned(const Table& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      text += i + 1 < row.size() ? fmt::format("{:{}}  ", row[i], widths[i])
                                 : row[i];
    }
    text += '\n';
  }
  return text;
}

std::string TimeText(int64_t unix_seconds) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(unix_seconds));
}

std::string SizeText(double bytes) {
  if (bytes < 1000) return fmt::format("{:.0f} B", bytes);
  std::string_view prefixes = " kMGTPE";
  do {
    bytes /= 1000;
    prefixes.remove_prefix(1);
  } while (bytes >= 999.95);
  return fmt::format("{:.1f} {}B", bytes, prefixes[0]);
}

}  // namespace sm4d::cli
