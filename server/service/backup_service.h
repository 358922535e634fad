// Backing up and restoring the keys and the other parts' state.

#ifndef SERVER_SERVICE_BACKUP_SERVICE_H_
#define SERVER_SERVICE_BACKUP_SERVICE_H_

#include <string>
#include <vector>

#include "server/keyring/open.h"
#include "server/service/backup_part.h"
#include "server/service/call.h"

namespace sm4d {

struct KeyResources {
  const KeyringOptions& options;
  const sm4::Backend& backend;
  Database& database;
  Keyring& keyring;
  // One thread, and the only one that touches `database` once all has started.
  ThreadPool& storage_thread;
};

class BackupService {
 public:
  explicit BackupService(const KeyResources& /*resources*/) {}

  // Before Start. `part` must last until the storage thread has stopped.
  void Add(BackupPart& /*part*/) {}
  // Once, before any call is served.
  absl::Status Start() { return absl::OkStatus(); }

  // A part calls this on the storage thread, after it commits a change and
  // before it acknowledges it.
  void NoteChange() {}
  // About once a second and at the end, on the storage thread.
  void Tick() {}

  // For `sm4ctl status`. Thread-safe.
  std::vector<std::string> Warnings() const { return {}; }
};

}  // namespace sm4d

#endif  // SERVER_SERVICE_BACKUP_SERVICE_H_
