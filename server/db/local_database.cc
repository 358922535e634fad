#include "server/db/local_database.h"

#include "server/db/migrations.h"

namespace sm4d {

absl::Status CheckNothingIsLeftIn(const std::filesystem::path& key_database) {
  std::error_code unreadable;
  if (!std::filesystem::exists(key_database, unreadable)) {
    return absl::OkStatus();
  }
  SM4D_ASSIGN_OR_RETURN(const auto database, OpenSqlite(key_database));
  const auto refuse = [&](const SqlRow& /*row*/) {
    return Error(Code::kFailedPrecondition,
                 "{} holds a keyring, which sm4d would not use beside "
                 "PostgreSQL; back it up with a daemon that has no database "
                 "setting, move the file away, and restore the backup here",
                 Quoted(key_database.native()));
  };
  return database->Execute(
      "SELECT name FROM sqlite_master "
      "WHERE name IN ('keys', 'device_keys', 'tokens', 'grants')",
      {}, [&](const SqlRow& table) {
        return database->Execute(fmt::format("SELECT 1 FROM {}", table.Text(0)),
                                 {}, refuse);
      });
}

absl::StatusOr<std::unique_ptr<Database>> OpenLocalDatabase(
    const std::filesystem::path& path) {
  static const std::vector<Migration> kMigrations = {{
      R"(CREATE TABLE audit_position (
           key_id TEXT NOT NULL PRIMARY KEY,
           entry BIGINT NOT NULL,
           mac TEXT NOT NULL))",
      R"(CREATE TABLE backup_files (
           position INTEGER PRIMARY KEY,
           name TEXT NOT NULL))",
  }};
  SM4D_ASSIGN_OR_RETURN(std::unique_ptr<Database> database,
                        OpenSqlite(path, {.name = "the local database"}));
  SM4D_RETURN_IF_ERROR(Migrate(*database, "local_migrations", kMigrations));
  return database;
}

}  // namespace sm4d
