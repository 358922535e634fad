// The database's schema, as the steps that build it.

#ifndef SERVER_DB_MIGRATIONS_H_
#define SERVER_DB_MIGRATIONS_H_

#include <span>
#include <string_view>
#include <vector>

#include "server/db/database.h"

namespace sm4d {

// The statements that lead from one version of the schema to the next.
using Migration = std::vector<std::string_view>;

// Step i leads to version i + 1. A released step is never edited.
std::span<const Migration> SqliteMigrations();

// May refuse the version that the database has, which is zero if it is new.
using SchemaCheck = std::function<absl::Status(int64_t version)>;

// Takes the steps that the database lacks, all or none. Refuses a database that
// is newer than `migrations`.
// `table` records the steps taken; each part with tables of its own has one.
absl::Status Migrate(Database& database, std::string_view table,
                     std::span<const Migration> migrations,
                     const SchemaCheck& check = nullptr);

// For the keyring's tables.
inline absl::Status Migrate(Database& database,
                            std::span<const Migration> migrations,
                            const SchemaCheck& check = nullptr) {
  return Migrate(database, "migrations", migrations, check);
}

}  // namespace sm4d

#endif  // SERVER_DB_MIGRATIONS_H_
