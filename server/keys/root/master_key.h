// The top of the keyring: the root key wraps the master key in the database,
// which wraps all the others. It also wraps the key that seals backups.

#ifndef SERVER_KEYS_ROOT_MASTER_KEY_H_
#define SERVER_KEYS_ROOT_MASTER_KEY_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "common/format/backup.h"
#include "common/format/key_wrap.h"
#include "common/format/locked_memory.h"
#include "server/db/revision.h"
#include "server/keys/root/root_source.h"

namespace sm4d {

struct RootRotation {
  KeyId id;
  KeyId former_id;
  std::string source;
};

// The row of `master_key`. Both are under the root key.
struct MasterKeyRow {
  std::string wrapped;
  // Only a shared database stores it.
  std::string wrapped_backup_key;
};

// For the database's thread, but for wrapper(), root_id(), ledger() and
// revision(). No root key stays in memory.
class MasterKey {
 public:
  // A new database gets a master key. One that has a master key opens only if
  // `source` lists the root key that wrapped it, and then moves to the first
  // one listed.
  static absl::StatusOr<std::unique_ptr<MasterKey>> Open(
      Database& database, const RootKeySource& source,
      const LedgerOptions& ledger_options, const sm4::Backend& backend);

  const KeyWrapper& wrapper() const { return wrapper_; }
  KeyId root_id() const { return root_id_; }
  Ledger& ledger() { return *ledger_; }
  Revision& revision() { return revision_; }

  // Moves to the source's first key. If that is the one in use, a file gains a
  // new first key beforehand, so the source opens the database at every moment.
  // With a shared database the new key must be there already.
  absl::StatusOr<RootRotation> RotateRoot();

  absl::StatusOr<std::string> SealBackup(Bytes contents,
                                         int64_t created_microseconds) const;

  // Tries the backup keys that are known, then `offered`, then the source.
  // The backup's own key is added to its `backup_keys`.
  absl::StatusOr<BackupContents> OpenBackup(const BackupLayout& backup,
                                            const RootKeys& offered) const;

  // The keys of backups made under former root keys, or restored here.
  absl::StatusOr<std::vector<SecretBytes>> KnownBackupKeys() const;
  absl::Status LearnBackupKeys(const std::vector<SecretBytes>& keys) const;

 private:
  MasterKey(std::unique_ptr<Ledger> ledger, RootKeySource source,
            const sm4::Backend& backend, Bytes key, KeyWrapper wrapper);

  // Wraps the master key under `root` in the database, unless it already is.
  // `from` is the id of the root key that it was found under.
  absl::Status MoveTo(Bytes root, const KeyId& from);
  absl::StatusOr<Revision::Loaded> LoadRoot(SetDigest& digest);
  void SetRoot(const KeyId& id, MasterKeyRow row);
  absl::StatusOr<SecretBytes> FindBackupKey(const BackupLayout& backup,
                                            const RootKeys& offered) const;
  absl::Status InsertBackupKey(Bytes key) const;

  const std::unique_ptr<Ledger> ledger_;
  Database& database_;
  const RootKeySource source_;
  const sm4::Backend& backend_;
  const LockedBytes key_;
  const KeyWrapper wrapper_;
  Revision revision_;

  // Keeps the next two in step.
  mutable std::mutex mutex_;
  std::atomic<KeyId> root_id_ = KeyId();
  MasterKeyRow row_;
};

}  // namespace sm4d

#endif  // SERVER_KEYS_ROOT_MASTER_KEY_H_
