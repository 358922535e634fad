// What a daemon keeps to itself while its keys are in a shared database.

#ifndef SERVER_DB_LOCAL_DATABASE_H_
#define SERVER_DB_LOCAL_DATABASE_H_

#include <filesystem>
#include <memory>

#include "server/db/database.h"

namespace sm4d {

// Fails if `key_database`, an SQLite file that is about to go unused, holds
// keys, devices, tokens or grants.
absl::Status CheckNothingIsLeftIn(const std::filesystem::path& key_database);

// It has the tables that describe this machine's own files: `audit_position`
// and `backup_files`.
absl::StatusOr<std::unique_ptr<Database>> OpenLocalDatabase(
    const std::filesystem::path& path);

}  // namespace sm4d

#endif  // SERVER_DB_LOCAL_DATABASE_H_
