// What is sealed inside a backup. docs/keys.md defines the format.

#ifndef SERVER_KEYS_BACKUP_BACKUP_CONTENTS_H_
#define SERVER_KEYS_BACKUP_BACKUP_CONTENTS_H_

#include <map>
#include <string>
#include <vector>

#include "server/keys/snapshot.h"

namespace sm4d {

// The state of the daemon's other parts, by their names.
using BackupSections = std::map<std::string, SecretBytes, std::less<>>;

struct BackupContents {
  std::vector<NamedKey> keys;
  // Those of earlier backups.
  std::vector<SecretBytes> backup_keys;
  BackupSections sections;
};

SecretBytes EncodeBackup(const KeySnapshot& keys,
                         const std::vector<SecretBytes>& backup_keys,
                         const BackupSections& sections);

// Accepts only keys that the keyring could have made.
absl::StatusOr<BackupContents> DecodeBackup(Bytes encoded);

}  // namespace sm4d

#endif  // SERVER_KEYS_BACKUP_BACKUP_CONTENTS_H_
