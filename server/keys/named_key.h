// A key and its versions.

#ifndef SERVER_KEYS_NAMED_KEY_H_
#define SERVER_KEYS_NAMED_KEY_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/limits.h"
#include "common/base/purpose.h"
#include "common/base/version_state.h"
#include "common/format/key_material.h"

namespace sm4d {

enum class BackupState : uint8_t {
  kNone,
  // In no backup, and kept from encrypting until it is.
  kAwaited,
  kDone,
  // In no backup, and kept from encrypting until PostgreSQL has confirmed that
  // its standby has it.
  kUnreplicated
};

// One for each version, shared by all snapshots.
struct KeyUse {
  std::atomic<int64_t> encryptions = 0;
  std::atomic<int64_t> decryptions = 0;
  std::atomic<int64_t> last_used_at = 0;
  // Derived keys that clients were given.
  std::atomic<int64_t> handed_out = 0;
  // How much of each count the database has. The keyring's alone.
  int64_t stored_encryptions = 0;
  int64_t stored_decryptions = 0;
  int64_t stored_handed_out = 0;
};

// Times are Unix seconds.
struct KeyVersion {
  bool exists() const { return state != VersionState::kDestroyed; }
  bool is_held_back() const {
    return backup == BackupState::kAwaited ||
           backup == BackupState::kUnreplicated;
  }

  uint32_t number = 0;
  KeyId id = {};
  int64_t created_at = 0;
  bool imported = false;
  // Null once it is destroyed.
  KeyLease material;
  VersionState state = VersionState::kEnabled;
  // Counts the changes of state, so that a restore can tell which is later.
  int64_t revision = 0;
  // While it is destroying, this goes by the Schedule's wait clock.
  int64_t destroy_at = 0;
  // Its number in a backup, if a restore had to give it another.
  uint32_t renumbered_from = 0;
  BackupState backup = BackupState::kNone;
  std::shared_ptr<KeyUse> use = std::make_shared<KeyUse>();
};

struct NamedKey {
  // The version that an AEAD key encrypts with, provided that it is enabled:
  // an older one never stands in for it. Null if there is none.
  const KeyVersion* Current() const;
  // The newest that a restore has not renumbered. Null if there is none.
  const KeyVersion* Newest() const;
  // What a raw call that names no version gets: the one that is not destroyed,
  // or the newest if all are. Null if several are left.
  const KeyVersion* Only() const;
  // Nothing, unless the newest version is in use and has a successor due.
  std::optional<int64_t> NextRotation() const;
  absl::StatusOr<const KeyVersion*> Version(uint32_t number) const;

  std::string name;
  Purpose purpose;
  // Oldest first, and never empty.
  std::vector<KeyVersion> versions;
  // In seconds. Zero for none.
  int64_t rotation_period = 0;
  int64_t schedule_set_at = 0;
  // Unless zero, the period counts from this: the newest version was found to
  // be dated in the future.
  int64_t period_start = 0;
  // For an old mode. Once set, it stays.
  bool allow_encrypt = false;
};

using NamedKeyPtr = std::shared_ptr<const NamedKey>;

// Why a version that is not enabled cannot be used, with the way out.
absl::Status NotEnabled(const NamedKey& key, const KeyVersion& version);

// RFC 3339, in UTC.
std::string UtcText(int64_t unix_seconds);

}  // namespace sm4d

#endif  // SERVER_KEYS_NAMED_KEY_H_
