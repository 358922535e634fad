#include "server/gate/audit_store.h"

#include "common/format/primitives.h"
#include "server/db/migrations.h"

namespace sm4d {
namespace {

constexpr size_t kAuditKeyBytes = 32;
constexpr std::string_view kAuditKeyContext = "sm4d audit key";
constexpr uint8_t kAuditExportVersion = 1;

std::span<const Migration> AuditMigrations() {
  static const std::vector<Migration> kMigrations = {{
      R"(CREATE TABLE audit_keys (
           id TEXT NOT NULL PRIMARY KEY,
           wrapped BLOB NOT NULL))",
      // One row.
      R"(CREATE TABLE audit_position (
           key_id TEXT NOT NULL PRIMARY KEY REFERENCES audit_keys (id),
           entry BIGINT NOT NULL,
           mac TEXT NOT NULL))",
  }};
  return kMigrations;
}

}  // namespace

absl::StatusOr<std::unique_ptr<AuditStore>> AuditStore::Open(
    Database& database, Database& local, const KeyWrapper& master) {
  SM4D_RETURN_IF_ERROR(
      Migrate(database, "audit_migrations", AuditMigrations()));
  std::unique_ptr<AuditStore> store(new AuditStore(database, local, master));
  SM4D_RETURN_IF_ERROR(store->LoadKeys());
  AuditPosition& saved = store->saved_;
  SM4D_RETURN_IF_ERROR(local.Execute(
      "SELECT entry, mac, key_id FROM audit_position", {},
      [&](const SqlRow& row) {
        saved = {static_cast<uint64_t>(row.Integer(0)),
                 std::string(row.Text(1)), std::string(row.Text(2))};
        return absl::OkStatus();
      }));
  if (store->keys_.contains(saved.key_id)) return store;
  SM4D_ASSIGN_OR_RETURN(SecretBytes key, RandomKey(kAuditKeyBytes));
  SM4D_ASSIGN_OR_RETURN(const std::string id, store->Insert(key));
  SM4D_RETURN_IF_ERROR(local.Transact([&]() -> absl::Status {
    SM4D_RETURN_IF_ERROR(local.Execute("DELETE FROM audit_position"));
    return local.Execute("INSERT INTO audit_position VALUES ($1, 0, '')", {id});
  }));
  store->keys_[id].assign(key.begin(), key.end());
  saved = {.key_id = id};
  return store;
}

absl::Status AuditStore::LoadKeys() {
  return database_.Execute(
      "SELECT id, wrapped FROM audit_keys", {}, [&](const SqlRow& row) {
        auto key = master_.Unwrap(row.Blob(1), kAuditKeyContext);
        if (!key.ok()) {
          return Error(Code::kDataLoss,
                       "an audit key in the key database is damaged; restore "
                       "the database from a backup");
        }
        keys_[std::string(row.Text(0))].assign(key->begin(), key->end());
        return absl::OkStatus();
      });
}

absl::StatusOr<std::string> AuditStore::Insert(Bytes key) {
  SM4D_ASSIGN_OR_RETURN(const KeyId id, KeyIdOf(key));
  SM4D_ASSIGN_OR_RETURN(const std::string wrapped,
                        master_.Wrap(key, kAuditKeyContext));
  std::string name = Hex(id);
  SM4D_RETURN_IF_ERROR(database_.Execute(
      "INSERT INTO audit_keys VALUES ($1, $2) ON CONFLICT DO NOTHING",
      {name, AsBytes(wrapped)}));
  return name;
}

absl::Status AuditStore::Save(const AuditPosition& position) {
  SM4D_RETURN_IF_ERROR(local_.Transact([&] {
    return local_.Execute("UPDATE audit_position SET entry = $1, mac = $2",
                          {static_cast<int64_t>(position.entry), position.mac});
  }));
  saved_ = position;
  return absl::OkStatus();
}

// The version, then the keys.
absl::StatusOr<SecretBytes> AuditStore::Export() {
  // Other daemons back up their own, and a lost database must stop no backup.
  if (database_.is_shared()) LoadKeys().IgnoreError();
  SecretBytes exported = {kAuditExportVersion};
  for (const auto& [id, key] : keys_) {
    exported.insert(exported.end(), key.begin(), key.end());
  }
  return exported;
}

absl::Status AuditStore::Merge(Bytes exported,
                               std::vector<std::string>& /*notes*/) {
  if (exported.size() % kAuditKeyBytes != 1 ||
      exported[0] != kAuditExportVersion) {
    return Error(Code::kFailedPrecondition,
                 "the backup's audit keys need a newer sm4d");
  }
  SM4D_RETURN_IF_ERROR(database_.Transact([&]() -> absl::Status {
    for (size_t at = 1; at < exported.size(); at += kAuditKeyBytes) {
      SM4D_RETURN_IF_ERROR(
          Insert(exported.subspan(at, kAuditKeyBytes)).status());
    }
    return absl::OkStatus();
  }));
  return LoadKeys();
}

}  // namespace sm4d
