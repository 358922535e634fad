// Moving a full audit log aside, and deleting the oldest of its files.

#ifndef SERVER_GATE_AUDIT_ROTATION_H_
#define SERVER_GATE_AUDIT_ROTATION_H_

#include <cstdint>
#include <filesystem>

#include "common/base/limits.h"
#include "common/base/status.h"

namespace sm4d {

struct AuditRotation {
  // Zero for never.
  size_t bytes = 256 * kMebibyte;
  // How many of the older files stay. Zero for all.
  size_t keep = 0;
};

// Names the file after `entry` or, if that would not come after the older
// files, after the newest of those.
absl::Status RotateAuditFile(const std::filesystem::path& log, uint64_t entry,
                             size_t keep);

}  // namespace sm4d

#endif  // SERVER_GATE_AUDIT_ROTATION_H_
