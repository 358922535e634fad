#include "server/gate/audit_rotation.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "common/base/audit_files.h"

namespace sm4d {

absl::Status RotateAuditFile(const std::filesystem::path& log, uint64_t entry,
                             size_t keep) {
  auto older = RotatedAuditFiles(log);
  const uint64_t number =
      std::max(entry, older.empty() ? 0 : older.rbegin()->first + 1);
  std::error_code missing;
  if (std::rename(std::filesystem::canonical(log, missing).c_str(),
                  RotatedAuditFile(log, number).c_str()) != 0) {
    return FileError("rotate", log.native());
  }
  for (; keep > 0 && older.size() >= keep; older.erase(older.begin())) {
    const std::filesystem::path& oldest = older.begin()->second;
    if (unlink(oldest.c_str()) != 0 && errno != ENOENT) {
      return FileError("delete", oldest.native());
    }
  }
  return absl::OkStatus();
}

}  // namespace sm4d
