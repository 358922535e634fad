// The columns that manifests and reports share.

#ifndef SERVER_JOBS_PLAN_MANIFEST_COLUMNS_H_
#define SERVER_JOBS_PLAN_MANIFEST_COLUMNS_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "common/text/headings.h"

namespace sm4d {

// In the order of a report. Those before kIv hold text, and the rest hex.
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

inline constexpr size_t kManifestColumns = 9;
inline constexpr size_t kManifestTextColumns = 4;

// Each ManifestColumn; then a twin for each that holds text, which takes any
// bytes; and then a report's own.
inline constexpr std::array<SheetRole, 14> kManifestRoles = {{
    {"name",
     "path file file_name file_path relative_path object object_name "
     "object_key key",
     /*identifies_row=*/true},
    {"context", "old_context encryption_context"},
    {"new_context"},
    {"revision"},
    {"iv",
     "iv_hex nonce nonce_hex initialization_vector initialisation_vector"},
    {"aad", "aad_hex associated_data"},
    {"sha256", "sha256_hex sha256sum plaintext_sha256"},
    {"sm3", "sm3_hex sm3sum plaintext_sm3"},
    {"md5", "md5_hex md5sum plaintext_md5"},
    {"name_hex", "", /*identifies_row=*/true},
    {"context_hex"},
    {"new_context_hex"},
    {"revision_hex"},
    {"error"},
}};

// A report in JSON Lines with no failures, since an empty manifest is refused.
inline constexpr std::string_view kNoJsonRows = "{}";

// A row's bytes, by ManifestColumn.
using ManifestValues = std::array<std::optional<std::string>, kManifestColumns>;

}  // namespace sm4d

#endif  // SERVER_JOBS_PLAN_MANIFEST_COLUMNS_H_
