// Between the keyring's keys and a backup's.

#ifndef SERVER_KEYS_BACKUP_SAVED_KEYS_H_
#define SERVER_KEYS_BACKUP_SAVED_KEYS_H_

#include <vector>

#include "common/format/backup.h"
#include "server/keys/snapshot.h"

namespace sm4d {

std::vector<SavedKey> SavedKeysOf(const KeySnapshot& keys);
std::vector<NamedKey> NamedKeysOf(const std::vector<SavedKey>& saved);

}  // namespace sm4d

#endif  // SERVER_KEYS_BACKUP_SAVED_KEYS_H_
