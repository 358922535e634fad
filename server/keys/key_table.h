// Keys as rows of the database.

#ifndef SERVER_KEYS_KEY_TABLE_H_
#define SERVER_KEYS_KEY_TABLE_H_

#include <vector>

#include "common/format/key_wrap.h"
#include "server/db/set_digest.h"
#include "server/keys/snapshot.h"

namespace sm4d {

struct UseCounts {
  bool empty() const { return (encryptions | decryptions | handed_out) == 0; }

  int64_t encryptions = 0;
  int64_t decryptions = 0;
  int64_t last_used_at = 0;
  int64_t handed_out = 0;
};

// What writes must be called within a transaction.
class KeyTable {
 public:
  KeyTable(Database& database, const KeyWrapper& master)
      : database_(database), master_(master) {}

  // Every key that has changed after change `since`. It unwraps the versions
  // that `known` lacks, and fails if one is damaged.
  absl::StatusOr<std::vector<NamedKey>> Load(int64_t since,
                                             const KeySnapshot& known) const;
  absl::StatusOr<std::optional<int64_t>> LoadWaitClock() const;
  // Brings the counts of `keys` level with the stored ones, but for uses that
  // are yet to be stored.
  absl::Status LoadUses(const KeySnapshot& keys) const;

  // Writes what differs. `before` is null for a new key.
  absl::Status Store(const NamedKey* before, const NamedKey& key,
                     int64_t revision) const;
  absl::Status StoreWaitClock(int64_t milliseconds) const;
  absl::Status AddUses(const NamedKey& key, const KeyVersion& version,
                       const UseCounts& more) const;
  absl::Status RaiseUses(const NamedKey& key, const KeyVersion& version,
                         const UseCounts& least) const;

 private:
  absl::Status LoadVersion(const SqlRow& row, const NamedKey* known,
                           NamedKey& key) const;
  absl::StatusOr<std::string> Wrap(const NamedKey& key,
                                   const KeyVersion& version) const;
  absl::Status Insert(const NamedKey& key, const KeyVersion& version) const;
  absl::Status Update(const NamedKey& key, const KeyVersion& before,
                      const KeyVersion& version) const;
  absl::Status Hold(const NamedKey& key, const KeyVersion& version) const;

  Database& database_;
  const KeyWrapper& master_;
};

// Covers all but the use counts. `before` is null for a new key.
void DigestChange(const NamedKey* before, const NamedKey& key,
                  SetDigest& digest);

// No two versions may have the same claim. Each 16 bytes, known by their id,
// have two slots: cbc takes 0, ecb takes 1, and other purposes take both.
using Claim = std::pair<KeyId, int64_t>;
absl::StatusOr<std::vector<Claim>> ClaimsOf(Purpose purpose,
                                            const KeyVersion& version);

}  // namespace sm4d

#endif  // SERVER_KEYS_KEY_TABLE_H_
