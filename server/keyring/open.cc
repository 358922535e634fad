#include "server/keyring/open.h"

#include "server/db/migrations.h"
#include "server/keyring/master_key.h"

namespace sm4d {

void ReadKeyringSettings(Settings& settings, KeyringOptions& options) {
  settings.Read("root_key.file", options.root_key);
}

absl::StatusOr<std::unique_ptr<Keyring>> OpenKeyring(
    Database& database, const KeyringOptions& options,
    const sm4::Backend& backend) {
  SM4D_RETURN_IF_ERROR(Migrate(database, SqliteMigrations()));
  const bool own_root = options.root_key.empty();
  const RootKeyFile root = {
      .path = own_root ? options.state / "root.key" : options.root_key,
      .may_create = own_root};
  SM4D_ASSIGN_OR_RETURN(KeyWrapper master,
                        OpenMasterKey(database, root, backend));
  return Keyring::Open(database, std::move(master));
}

}  // namespace sm4d
