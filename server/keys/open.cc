#include "server/keys/open.h"

namespace sm4d {
namespace {

void ReadRootSettings(Settings& settings, RootKeySource& root) {
  settings.Read("root_key.file", root.file);
  settings.Read("root_key.credential", root.credential);
  settings.Read("root_key.command", root.command);
  settings.Read("root_key.command_timeout", root.command_timeout);
  if (root.credential.find('/') != std::string::npos) {
    settings.Refuse("root_key.credential", "must be a name, not a path");
  }
  if (!root.command.empty() &&
      !(root.file.empty() && root.credential.empty())) {
    settings.Refuse("root_key.command",
                    "cannot go with a file or a credential");
  } else if (!root.credential.empty() && !root.file.empty()) {
    settings.Refuse("root_key.credential", "cannot go with a file");
  }
}

}  // namespace

void ReadKeyringSettings(Settings& settings, KeyringOptions& options) {
  ReadRootSettings(settings, options.root);
  settings.Read("database.accept", options.accept_database);
  settings.Read("keys.destroy_wait", options.destroy_wait);
  settings.Read("keys.shortest_rotation", options.shortest_rotation);
  settings.Read("backup.folder", options.backup_folder);
  settings.Read("backup.keep", options.backups_kept, 1, 1'000'000);
}

absl::StatusOr<std::unique_ptr<Keyring>> OpenKeyring(
    Database& database, const KeyringOptions& options,
    const sm4::Backend& backend) {
  KeyringOptions complete = options;
  if (!options.root_key.empty()) {
    complete.root = {.file = options.root_key};
  } else if (options.root.is_file() && options.root.file.empty()) {
    // One that a daemon made for itself would shut the others out.
    complete.root = {.file = options.state / "root.key",
                     .may_create = !database.is_shared()};
  }
  return Keyring::Open(database, complete, backend);
}

}  // namespace sm4d
