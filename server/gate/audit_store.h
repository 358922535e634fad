// What the key database holds for the audit log: its keys, and how far it had
// got, so that a log which was cut short while sm4d was stopped shows.

#ifndef SERVER_GATE_AUDIT_STORE_H_
#define SERVER_GATE_AUDIT_STORE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "common/format/key_wrap.h"
#include "common/format/locked_memory.h"
#include "server/db/database.h"
#include "server/keys/backup/backup_part.h"

namespace sm4d {

// A place in the chain: just after an entry.
struct AuditPosition {
  uint64_t entry = 0;
  // In hex.
  std::string mac;
  std::string key_id;
};

// By id. One is this daemon's; the others check the logs of daemons that share
// the database, or whose backups were restored.
using AuditKeys = std::map<std::string, LockedBytes, std::less<>>;

// For the storage thread.
class AuditStore : public BackupPart {
 public:
  // The position is kept in `local`, which may be `database`.
  static absl::StatusOr<std::unique_ptr<AuditStore>> Open(
      Database& database, Database& local, const KeyWrapper& master);

  // Takes in the keys that other daemons have added.
  absl::Status LoadKeys();
  const AuditKeys& keys() const { return keys_; }
  // Names this daemon's key.
  const AuditPosition& saved() const { return saved_; }
  absl::Status Save(const AuditPosition& position);

  std::string_view backup_name() const override { return "audit"; }
  absl::StatusOr<SecretBytes> Export() override;
  absl::Status Merge(Bytes exported, std::vector<std::string>& notes) override;

 private:
  AuditStore(Database& database, Database& local, const KeyWrapper& master)
      : database_(database), local_(local), master_(master) {}

  absl::StatusOr<std::string> Insert(Bytes key);

  Database& database_;
  Database& local_;
  const KeyWrapper& master_;
  AuditKeys keys_;
  AuditPosition saved_;
};

}  // namespace sm4d

#endif  // SERVER_GATE_AUDIT_STORE_H_
