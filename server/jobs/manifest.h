// Manifests and failure reports, in CSV or JSON Lines. docs/re-encryption.md
// defines them.

#ifndef SERVER_JOBS_MANIFEST_H_
#define SERVER_JOBS_MANIFEST_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "common/status.h"
#include "server/jobs/entry.h"

namespace sm4d {

// Gives the next bytes of the file, cut anywhere. Empty at the end.
using ManifestBytes = std::function<absl::StatusOr<std::string>()>;
using ManifestVisitor = std::function<absl::Status(JobEntry, uint64_t line)>;

// Tells the format and the text encoding by itself, and holds one row at a
// time. Its errors name the line. It leaves each entry's size and error empty.
absl::Status ReadManifest(const ManifestBytes& next,
                          const ManifestVisitor& visit);

// Numbered as in jobs.proto.
enum class ReportFormat : uint8_t { kNone, kCsv, kJsonLines };

// Joined, the pages are a manifest of the same entries.
std::string ReportPage(std::span<const JobEntry> failures, ReportFormat format,
                       bool is_first);

}  // namespace sm4d

#endif  // SERVER_JOBS_MANIFEST_H_
