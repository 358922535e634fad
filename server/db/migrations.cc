#include "server/db/migrations.h"

#include <absl/strings/str_replace.h>

namespace sm4d {
namespace {

// The types that hold and sort the same values as SQLite's.
std::string WithPostgresTypes(std::string_view statement) {
  return absl::StrReplaceAll(std::string(statement),
                             {{" BLOB", " BYTEA"},
                              {" INTEGER", " BIGINT"},
                              {" TEXT", R"( TEXT COLLATE "C")"}});
}

}  // namespace

std::span<const Migration> SqliteMigrations() {
  static const std::vector<Migration> kMigrations = {
      {
          // One row: the master key, wrapped under the root key.
          R"(CREATE TABLE master_key (
               id INTEGER PRIMARY KEY CHECK (id = 1),
               wrapped BLOB NOT NULL))",
          R"(CREATE TABLE keys (
               name TEXT NOT NULL PRIMARY KEY,
               purpose TEXT NOT NULL))",
          // `wrapped` is under the master key. Times are Unix seconds.
          R"(CREATE TABLE key_versions (
               key_name TEXT NOT NULL REFERENCES keys (name),
               version INTEGER NOT NULL,
               key_id BLOB NOT NULL,
               wrapped BLOB NOT NULL,
               imported INTEGER NOT NULL,
               created_at INTEGER NOT NULL,
               PRIMARY KEY (key_name, version)))",
          // Keeps two keys from sharing bytes. Each 16 bytes, known by their
          // id, have two slots: cbc takes 0, ecb takes 1, and others take both.
          R"(CREATE TABLE held_bytes (
               key_id BLOB NOT NULL,
               slot INTEGER NOT NULL,
               key_name TEXT NOT NULL,
               version INTEGER NOT NULL,
               PRIMARY KEY (key_id, slot),
               FOREIGN KEY (key_name, version)
                 REFERENCES key_versions (key_name, version)))",
      },
      {
          "ALTER TABLE keys ADD rotation_period INTEGER NOT NULL DEFAULT 0",
          "ALTER TABLE keys ADD schedule_set_at INTEGER NOT NULL DEFAULT 0",
          "ALTER TABLE key_versions ADD state TEXT NOT NULL DEFAULT 'enabled'",
          "ALTER TABLE key_versions ADD revision INTEGER NOT NULL DEFAULT 0",
          "ALTER TABLE key_versions ADD destroy_at INTEGER NOT NULL DEFAULT 0",
          R"(ALTER TABLE key_versions
               ADD renumbered_from INTEGER NOT NULL DEFAULT 0)",
          // A BackupState.
          "ALTER TABLE key_versions ADD backup INTEGER NOT NULL DEFAULT 0",
          "ALTER TABLE key_versions ADD encryptions INTEGER NOT NULL DEFAULT 0",
          "ALTER TABLE key_versions ADD decryptions INTEGER NOT NULL DEFAULT 0",
          R"(ALTER TABLE key_versions
               ADD last_used_at INTEGER NOT NULL DEFAULT 0)",
          // The keys of earlier backups, under the master key.
          R"(CREATE TABLE backup_keys (
               key_id BLOB NOT NULL PRIMARY KEY,
               wrapped BLOB NOT NULL))",
          // What this keyring has written to the backup folder, oldest first.
          R"(CREATE TABLE backup_files (
               position INTEGER PRIMARY KEY,
               name TEXT NOT NULL))",
          R"(CREATE TABLE last_backup (
               id INTEGER PRIMARY KEY CHECK (id = 1),
               root_key_id BLOB NOT NULL))",
      },
      {
          // One row: the Ledger's head.
          R"(CREATE TABLE state_digest (
               id INTEGER PRIMARY KEY CHECK (id = 1),
               sequence INTEGER NOT NULL,
               stamp BLOB NOT NULL,
               digests BLOB NOT NULL,
               mac BLOB NOT NULL))",
          // At most one row: the clock that `destroy_at` goes by.
          R"(CREATE TABLE wait_clock (
               id INTEGER PRIMARY KEY CHECK (id = 1),
               milliseconds INTEGER NOT NULL))",
          "ALTER TABLE keys ADD period_start INTEGER NOT NULL DEFAULT 0",
      },
      {"ALTER TABLE key_versions ADD handed_out INTEGER NOT NULL DEFAULT 0"},
      {"ALTER TABLE keys ADD allow_encrypt INTEGER NOT NULL DEFAULT 0"},
  };
  return kMigrations;
}

absl::Status Migrate(Database& database, std::string_view table,
                     std::span<const Migration> migrations,
                     const SchemaCheck& check) {
  return database.Transact([&]() -> absl::Status {
    SM4D_RETURN_IF_ERROR(database.Execute(fmt::format(
        "CREATE TABLE IF NOT EXISTS {} (version INTEGER PRIMARY KEY)", table)));
    int64_t version = 0;
    SM4D_RETURN_IF_ERROR(database.Execute(
        fmt::format("SELECT COALESCE(MAX(version), 0) FROM {}", table), {},
        [&](const SqlRow& row) {
          version = row.Integer(0);
          return absl::OkStatus();
        }));
    if (version < 0 || version > std::ssize(migrations)) {
      return Error(
          Code::kFailedPrecondition,
          "the key database has schema version {}, and this sm4d knows "
          "only up to {}; use a newer sm4d",
          version, migrations.size());
    }
    if (check) SM4D_RETURN_IF_ERROR(check(version));
    for (const Migration& migration : migrations.subspan(version)) {
      for (const std::string_view statement : migration) {
        SM4D_RETURN_IF_ERROR(database.Execute(
            database.is_shared() ? WithPostgresTypes(statement) : statement));
      }
      SM4D_RETURN_IF_ERROR(database.Execute(
          fmt::format("INSERT INTO {} VALUES ($1)", table), {++version}));
    }
    return absl::OkStatus();
  });
}

}  // namespace sm4d
