// What the key database holds for the audit log: its keys, and how far it had
// got, so that a log which was cut short while sm4d was stopped shows.

#ifndef SERVER_AUTH_AUDIT_STORE_H_
#define SERVER_AUTH_AUDIT_STORE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "server/db/database.h"
#include "server/keyring/key_wrap.h"
#include "server/service/backup_part.h"

namespace sm4d {

// A place in the chain: just after an entry.
struct AuditPosition {
  uint64_t entry = 0;
  // In hex.
  std::string mac;
  std::string key_id;
};

// By id. One is this daemon's; the others came with backups, and check the logs
// of the daemons that made those.
using AuditKeys = std::map<std::string, SecretBytes, std::less<>>;

// For the storage thread.
class AuditStore : public BackupPart {
 public:
  static absl::StatusOr<std::unique_ptr<AuditStore>> Open(
      Database& database, const KeyWrapper& master);

  const AuditKeys& keys() const { return keys_; }
  // Names this daemon's key.
  const AuditPosition& saved() const { return saved_; }
  absl::Status Save(const AuditPosition& position);

  std::string_view backup_name() const override { return "audit"; }
  absl::StatusOr<SecretBytes> Export() override;
  absl::Status Merge(Bytes exported, std::vector<std::string>& notes) override;

 private:
  AuditStore(Database& database, const KeyWrapper& master)
      : database_(database), master_(master) {}

  absl::Status Load();
  absl::StatusOr<std::string> Insert(Bytes key);

  Database& database_;
  const KeyWrapper& master_;
  AuditKeys keys_;
  AuditPosition saved_;
};

}  // namespace sm4d

#endif  // SERVER_AUTH_AUDIT_STORE_H_
