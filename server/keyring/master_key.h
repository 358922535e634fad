// The top of the keyring: a root key in a file wraps the master key in the
// database, which wraps all the others.

#ifndef SERVER_KEYRING_MASTER_KEY_H_
#define SERVER_KEYRING_MASTER_KEY_H_

#include <filesystem>

#include "server/db/database.h"
#include "server/keyring/key_wrap.h"

namespace sm4d {

struct RootKeyFile {
  std::filesystem::path path;
  // Whether to make the file if it is missing and the database is new.
  bool may_create = false;
};

// A new database gets a master key. One that has a master key opens only with
// the root key that wrapped it. The root key's file is never replaced.
absl::StatusOr<KeyWrapper> OpenMasterKey(Database& database,
                                         const RootKeyFile& root,
                                         const sm4::Backend& backend);

}  // namespace sm4d

#endif  // SERVER_KEYRING_MASTER_KEY_H_
