// State other than the keys that a backup carries.

#ifndef SERVER_KEYS_BACKUP_BACKUP_PART_H_
#define SERVER_KEYS_BACKUP_BACKUP_PART_H_

#include <string>
#include <string_view>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/status.h"

namespace sm4d {

// Called only on the storage thread, and outside any transaction.
class BackupPart {
 public:
  virtual ~BackupPart() = default;

  // Stored in backups, so never changed.
  virtual std::string_view backup_name() const = 0;

  // Whether losing it would lose keys that data depends on. Thread-safe.
  virtual bool holds_keys() const { return false; }

  // All of it, in a format of the part's own that starts with a version.
  // Secrets go unwrapped: the backup is sealed as a whole, and may be restored
  // under another master key.
  virtual absl::StatusOr<SecretBytes> Export() = 0;

  // Adds what an Export held, all or nothing. It drops nothing newer and
  // revives nothing revoked, and doing it twice changes nothing more. `notes`
  // are for the operator.
  virtual absl::Status Merge(Bytes exported,
                             std::vector<std::string>& notes) = 0;
};

}  // namespace sm4d

#endif  // SERVER_KEYS_BACKUP_BACKUP_PART_H_
