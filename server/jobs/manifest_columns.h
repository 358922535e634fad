// The columns that manifests and reports share.

#ifndef SERVER_JOBS_MANIFEST_COLUMNS_H_
#define SERVER_JOBS_MANIFEST_COLUMNS_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sm4d {

// In the order of a report. Those before kIv hold text, and have a twin whose
// heading ends in _hex, for any bytes. The rest hold hex.
enum class ManifestColumn : uint8_t {
  kName,
  kContext,
  kNewContext,
  kRevision,
  kIv,
  kAad,
  kSha256,
  kSm3,
  kMd5,
};

inline constexpr std::array<std::string_view, 9> kManifestHeadings = {
    "name", "context", "new_context", "revision", "iv",
    "aad",  "sha256",  "sm3",         "md5"};
inline constexpr size_t kManifestTextColumns = 4;

// A row's bytes, by ManifestColumn.
using ManifestValues =
    std::array<std::optional<std::string>, kManifestHeadings.size()>;

}  // namespace sm4d

#endif  // SERVER_JOBS_MANIFEST_COLUMNS_H_
