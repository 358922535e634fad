// Manifests and failure reports, in CSV or JSON Lines. docs/re-encryption.md
// defines them.

#ifndef SERVER_JOBS_PLAN_MANIFEST_H_
#define SERVER_JOBS_PLAN_MANIFEST_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "common/base/status.h"
#include "common/text/sheet_options.h"
#include "server/jobs/plan/entry.h"

namespace sm4d {

// Gives the next bytes of the file, cut anywhere. Empty at the end.
using ManifestBytes = std::function<absl::StatusOr<std::string>()>;
using ManifestVisitor = std::function<absl::Status(JobEntry, uint64_t line)>;
using NameTest = std::function<bool(std::string_view name)>;

// Tells the format by itself, and holds a few MiB at most. Its errors name the
// line. It leaves each entry's size and error empty. A line that starts with
// the name of something that `exists` is never taken for a title.
absl::Status ReadManifest(const ManifestBytes& next,
                          const SheetOptions& options,
                          const ManifestVisitor& visit,
                          const NameTest& exists = nullptr);

// Adds to `missing` what may be amiss with the name that a manifest gave.
absl::Status ExplainMissingName(const absl::Status& missing,
                                std::string_view name,
                                const SheetOptions& options);

// Numbered as in jobs.proto.
enum class ReportFormat : uint8_t { kNone, kCsv, kJsonLines };

// Joined, the pages are a manifest of the same entries, also if it is read with
// `options`, those of the job.
std::string ReportPage(std::span<const JobEntry> failures, ReportFormat format,
                       bool is_first, const SheetOptions& options);

}  // namespace sm4d

#endif  // SERVER_JOBS_PLAN_MANIFEST_H_
