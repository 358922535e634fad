#include "server/keyring/keyring.h"

#include <ctime>
#include <utility>

#include "common/key_name.h"
#include "common/limits.h"
#include "server/format/primitives.h"

namespace sm4d {
namespace {

std::string WrapContext(const NamedKey& key, uint32_t version) {
  return fmt::format("sm4d key {} {} {}", key.name, NameOf(key.purpose),
                     version);
}

absl::Status CheckBytes(Purpose purpose, Bytes bytes) {
  if (bytes.size() != KeyBytesFor(purpose)) {
    return Error(Code::kInvalidArgument,
                 "the key has {} bytes, and {} are needed for purpose {}",
                 bytes.size(), KeyBytesFor(purpose), NameOf(purpose));
  }
  if (EqualInConstantTime(bytes.first(sm4::kKeyBytes),
                          bytes.subspan(sm4::kKeyBytes))) {
    return Error(Code::kInvalidArgument,
                 "the two halves of an XTS key must differ");
  }
  return absl::OkStatus();
}

absl::Status Damaged(std::string_view name) {
  return Error(Code::kDataLoss,
               "key {} in the key database is damaged; restore the database "
               "from a backup",
               Quoted(name));
}

}  // namespace

Keyring::Keyring(Database& database, KeyWrapper master)
    : database_(database), master_(std::move(master)) {}

absl::StatusOr<std::unique_ptr<Keyring>> Keyring::Open(Database& database,
                                                       KeyWrapper master) {
  std::unique_ptr<Keyring> keyring(new Keyring(database, std::move(master)));
  SM4D_RETURN_IF_ERROR(keyring->Load());
  return keyring;
}

absl::Status Keyring::Load() {
  std::vector<NamedKey> keys;
  const auto read = [&](const SqlRow& row) -> absl::Status {
    const std::string_view name = row.Text(0);
    const std::optional<Purpose> purpose = PurposeNamed(row.Text(1));
    if (!purpose) return Damaged(name);
    if (keys.empty() || keys.back().name != name) {
      keys.push_back({std::string(name), *purpose, {}});
    }
    // A version that has gone missing leaves the next with the wrong context.
    NamedKey& key = keys.back();
    const uint32_t number = key.versions.size() + 1;
    const absl::StatusOr<SecretBytes> bytes =
        master_.Unwrap(row.Blob(2), WrapContext(key, number));
    if (!bytes.ok() || !CheckBytes(*purpose, *bytes).ok()) return Damaged(name);
    SM4D_ASSIGN_OR_RETURN(KeyLease material, MakeKeyMaterial(*bytes));
    key.versions.push_back({.number = number,
                            .created_at = row.Integer(3),
                            .imported = row.Integer(4) != 0,
                            .material = std::move(material)});
    return absl::OkStatus();
  };
  SM4D_RETURN_IF_ERROR(
      database_.Execute("SELECT name, purpose, wrapped, created_at, imported "
                        "FROM keys LEFT JOIN key_versions ON key_name = name "
                        "ORDER BY name, version",
                        {}, read));

  auto loaded = std::make_shared<KeySnapshot>();
  for (NamedKey& key : keys) {
    loaded->Put(std::make_shared<const NamedKey>(std::move(key)));
  }
  snapshot_ = std::move(loaded);
  return absl::OkStatus();
}

std::shared_ptr<const KeySnapshot> Keyring::snapshot() const {
  const std::scoped_lock lock(snapshot_mutex_);
  return snapshot_;
}

absl::StatusOr<NamedKeyPtr> Keyring::Create(std::string_view name,
                                            Purpose purpose) {
  const std::scoped_lock lock(change_mutex_);
  SM4D_ASSIGN_OR_RETURN(NamedKey key, NewKey(name, purpose));
  return AddRandomVersion(std::move(key));
}

absl::StatusOr<NamedKeyPtr> Keyring::Rotate(std::string_view name) {
  const std::scoped_lock lock(change_mutex_);
  SM4D_ASSIGN_OR_RETURN(const NamedKeyPtr key, snapshot()->Find(name));
  return AddRandomVersion(*key);
}

absl::StatusOr<NamedKeyPtr> Keyring::Import(std::string_view name,
                                            Purpose purpose, Bytes bytes,
                                            bool new_version) {
  SM4D_RETURN_IF_ERROR(CheckBytes(purpose, bytes));
  const std::scoped_lock lock(change_mutex_);
  if (!new_version) {
    SM4D_ASSIGN_OR_RETURN(NamedKey key, NewKey(name, purpose));
    return AddVersion(std::move(key), bytes, /*imported=*/true);
  }
  SM4D_ASSIGN_OR_RETURN(const NamedKeyPtr key, snapshot()->Find(name));
  if (key->purpose != purpose) {
    return Error(Code::kFailedPrecondition,
                 "key {} has purpose {} for life, not {}; import under a new "
                 "name",
                 Quoted(name), NameOf(key->purpose), NameOf(purpose));
  }
  return AddVersion(*key, bytes, /*imported=*/true);
}

absl::StatusOr<NamedKey> Keyring::NewKey(std::string_view name,
                                         Purpose purpose) const {
  SM4D_RETURN_IF_ERROR(CheckKeyName(name));
  if (snapshot()->keys().contains(name)) {
    return Error(Code::kAlreadyExists,
                 "a key named {} already exists; pick another name, or add a "
                 "version with `key rotate` or `key import --new-version`",
                 Quoted(name));
  }
  return NamedKey{std::string(name), purpose, {}};
}

absl::StatusOr<NamedKeyPtr> Keyring::AddRandomVersion(NamedKey key) {
  SM4D_ASSIGN_OR_RETURN(const SecretBytes bytes,
                        RandomKey(KeyBytesFor(key.purpose)));
  return AddVersion(std::move(key), bytes, /*imported=*/false);
}

absl::StatusOr<NamedKeyPtr> Keyring::AddVersion(NamedKey key, Bytes bytes,
                                                bool imported) {
  if (key.versions.size() >= kMaxKeyVersions) {
    return Error(Code::kResourceExhausted,
                 "key {} has {} versions, which is the limit; make a new key",
                 Quoted(key.name), kMaxKeyVersions);
  }
  const uint32_t number = key.versions.size() + 1;
  SM4D_ASSIGN_OR_RETURN(const std::string wrapped,
                        master_.Wrap(bytes, WrapContext(key, number)));
  SM4D_ASSIGN_OR_RETURN(KeyLease material, MakeKeyMaterial(bytes));
  key.versions.push_back({.number = number,
                          .created_at = std::time(nullptr),
                          .imported = imported,
                          .material = std::move(material)});
  SM4D_RETURN_IF_ERROR(database_.Transact([&]() -> absl::Status {
    SM4D_RETURN_IF_ERROR(InsertNewestVersion(key, AsBytes(wrapped)));
    for (size_t at = 0; at < bytes.size(); at += sm4::kKeyBytes) {
      SM4D_RETURN_IF_ERROR(HoldBytes(key, bytes.subspan(at, sm4::kKeyBytes)));
    }
    return absl::OkStatus();
  }));

  auto stored = std::make_shared<const NamedKey>(std::move(key));
  const std::shared_ptr<const KeySnapshot> previous = snapshot();
  auto next = std::make_shared<KeySnapshot>(*previous);
  next->Put(stored);
  const std::scoped_lock lock(snapshot_mutex_);
  snapshot_ = std::move(next);
  return stored;
}

absl::Status Keyring::InsertNewestVersion(const NamedKey& key, Bytes wrapped) {
  const KeyVersion& version = key.versions.back();
  if (version.number == 1) {
    SM4D_RETURN_IF_ERROR(database_.Execute("INSERT INTO keys VALUES ($1, $2)",
                                           {key.name, NameOf(key.purpose)}));
  }
  return database_.Execute(
      "INSERT INTO key_versions VALUES ($1, $2, $3, $4, $5, $6)",
      {key.name, int64_t{version.number}, Bytes(version.material->id), wrapped,
       int64_t{version.imported}, version.created_at});
}

absl::Status Keyring::HoldBytes(const NamedKey& key, Bytes bytes) {
  SM4D_ASSIGN_OR_RETURN(const KeyId id, KeyIdOf(bytes));
  const auto refuse = [](const SqlRow& holder) {
    return Error(Code::kAlreadyExists,
                 "these bytes are already held, by version {} of key {}; use "
                 "that key, since sharing one between uses would weaken both",
                 holder.Integer(1), Quoted(holder.Text(0)));
  };
  for (const int64_t slot : {0, 1}) {
    if (key.purpose == (slot == 0 ? Purpose::kEcb : Purpose::kCbc)) continue;
    // The constraint decides. This look only lets the error name the holder.
    SM4D_RETURN_IF_ERROR(
        database_.Execute("SELECT key_name, version FROM held_bytes "
                          "WHERE key_id = $1 AND slot = $2",
                          {Bytes(id), slot}, refuse));
    SM4D_RETURN_IF_ERROR(database_.Execute(
        "INSERT INTO held_bytes VALUES ($1, $2, $3, $4)",
        {Bytes(id), slot, key.name, int64_t{key.versions.back().number}}));
  }
  return absl::OkStatus();
}

}  // namespace sm4d
