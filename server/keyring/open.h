// The keyring's settings, and opening it with them.

#ifndef SERVER_KEYRING_OPEN_H_
#define SERVER_KEYRING_OPEN_H_

#include <memory>

#include "server/config/settings.h"
#include "server/keyring/keyring.h"

namespace sm4d {

void ReadKeyringSettings(Settings& settings, KeyringOptions& options);

// As Keyring::Open, with the default root key if `options` name none.
absl::StatusOr<std::unique_ptr<Keyring>> OpenKeyring(
    Database& database, const KeyringOptions& options,
    const sm4::Backend& backend);

}  // namespace sm4d

#endif  // SERVER_KEYRING_OPEN_H_
