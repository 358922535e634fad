// The keyring's settings, and opening it with them.

#ifndef SERVER_KEYS_OPEN_H_
#define SERVER_KEYS_OPEN_H_

#include <memory>

#include "server/app/settings/settings.h"
#include "server/keys/keyring.h"

namespace sm4d {

void ReadKeyringSettings(Settings& settings, KeyringOptions& options);

// As Keyring::Open, with the default root key if `options` name none.
absl::StatusOr<std::unique_ptr<Keyring>> OpenKeyring(
    Database& database, const KeyringOptions& options,
    const sm4::Backend& backend);

}  // namespace sm4d

#endif  // SERVER_KEYS_OPEN_H_
