// What a manifest's cells mean, in either format.

#ifndef SERVER_JOBS_PLAN_MANIFEST_ROW_H_
#define SERVER_JOBS_PLAN_MANIFEST_ROW_H_

#include <array>
#include <optional>
#include <string>

#include "common/base/status.h"
#include "server/jobs/plan/entry.h"
#include "server/jobs/plan/manifest_columns.h"

namespace sm4d {

struct ManifestCell {
  std::string text;
  bool is_quoted = false;
  // Whether it is the file's own bytes, which nothing says are UTF-8.
  bool is_utf8_assumed = true;
};

// By role. A cell is absent if it says nothing.
using ManifestCells =
    std::array<std::optional<ManifestCell>, kManifestRoles.size()>;

absl::StatusOr<JobEntry> EntryOf(ManifestCells cells);

// Data that is sealed under a context which the user never typed is lost. So
// this says why `cell` may not be what was typed, and the way out; or nothing.
std::string_view DoubtAboutContext(const ManifestCell& cell);

// Whether the same bytes are other text in GB2312.
bool ReadsOtherwiseInGb2312(std::string_view utf8);

}  // namespace sm4d

#endif  // SERVER_JOBS_PLAN_MANIFEST_ROW_H_
