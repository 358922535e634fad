// The folder that the daemon keeps its own backups in.

#ifndef SERVER_KEYS_BACKUP_BACKUP_FOLDER_H_
#define SERVER_KEYS_BACKUP_BACKUP_FOLDER_H_

#include <filesystem>
#include <string>
#include <utility>

#include "server/db/database.h"

namespace sm4d {

// For the database's thread. It never makes the folder, which may be a volume
// that is not mounted. It removes only files that the database says it wrote:
// any other may hold keys that this keyring lacks.
class BackupFolder {
 public:
  BackupFolder(Database& database, std::filesystem::path path, size_t kept)
      : database_(database), path_(std::move(path)), kept_(kept) {}

  // Fails if the folder is missing or cannot be written.
  absl::Status Check() const;

  // Stores `backup` durably, and only then removes the oldest.
  absl::Status Add(Bytes backup);

  // Whether the file that was added last has gone.
  bool LostNewest() const;

 private:
  absl::Status Prune();

  Database& database_;
  const std::filesystem::path path_;
  const size_t kept_;
  std::filesystem::path newest_;
};

}  // namespace sm4d

#endif  // SERVER_KEYS_BACKUP_BACKUP_FOLDER_H_
