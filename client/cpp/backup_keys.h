// The keys in a backup, for reading objects when there is no daemon.

#ifndef CLIENT_CPP_BACKUP_KEYS_H_
#define CLIENT_CPP_BACKUP_KEYS_H_

#include <memory>
#include <string_view>

#include "common/format/backup.h"
#include "common/format/object.h"

namespace sm4d {

// Thread-safe. Copies share the keys.
class BackupKeys {
 public:
  // Authenticates all of `backup`. `root_key_file` has keys in hex, one a line.
  static absl::StatusOr<BackupKeys> Open(Bytes backup, Bytes root_key_file);

  const BackupContents& contents() const { return *contents_; }

  // Any version that was not yet destroyed will do, even a disabled one:
  // whoever has the root key could restore and enable it.
  absl::StatusOr<std::unique_ptr<const ChunkKey>> KeyOf(
      const ObjectHeader& header, std::string_view context) const;

 private:
  BackupKeys(const sm4::Backend& backend, BackupContents contents)
      : backend_(&backend),
        contents_(std::make_shared<BackupContents>(std::move(contents))) {}

  const sm4::Backend* backend_;
  std::shared_ptr<const BackupContents> contents_;
};

}  // namespace sm4d

#endif  // CLIENT_CPP_BACKUP_KEYS_H_
