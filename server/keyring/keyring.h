// The stored keys.

#ifndef SERVER_KEYRING_KEYRING_H_
#define SERVER_KEYRING_KEYRING_H_

#include <memory>
#include <mutex>
#include <string_view>

#include "server/db/database.h"
#include "server/keyring/key_wrap.h"
#include "server/keyring/snapshot.h"

namespace sm4d {

// Thread-safe. A change blocks until it is durable, and only then shows in
// snapshots, so nothing is ever encrypted under a key that a crash could lose.
class Keyring {
 public:
  // Unwraps every key, and fails if one is damaged.
  static absl::StatusOr<std::unique_ptr<Keyring>> Open(Database& database,
                                                       KeyWrapper master);

  std::shared_ptr<const KeySnapshot> snapshot() const;
  const KeyWrapper& master() const { return master_; }

  // Each returns the key as it then is.
  absl::StatusOr<NamedKeyPtr> Create(std::string_view name, Purpose purpose);
  absl::StatusOr<NamedKeyPtr> Rotate(std::string_view name);
  absl::StatusOr<NamedKeyPtr> Import(std::string_view name, Purpose purpose,
                                     Bytes bytes, bool new_version);

 private:
  Keyring(Database& database, KeyWrapper master);

  absl::Status Load();
  absl::StatusOr<NamedKey> NewKey(std::string_view name, Purpose purpose) const;
  absl::StatusOr<NamedKeyPtr> AddRandomVersion(NamedKey key);
  absl::StatusOr<NamedKeyPtr> AddVersion(NamedKey key, Bytes bytes,
                                         bool imported);
  absl::Status InsertNewestVersion(const NamedKey& key, Bytes wrapped);
  absl::Status HoldBytes(const NamedKey& key, Bytes bytes);

  // Held through a whole change, and guards the database.
  std::mutex change_mutex_;
  Database& database_;
  const KeyWrapper master_;

  mutable std::mutex snapshot_mutex_;
  std::shared_ptr<const KeySnapshot> snapshot_;
};

}  // namespace sm4d

#endif  // SERVER_KEYRING_KEYRING_H_
