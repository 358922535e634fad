#include "server/keys/key_table.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace sm4d {
namespace {

// A destroyed version leaves its id wrapped in place of its bytes, so that a
// row that has gone missing still shows.
std::string WrapContext(const NamedKey& key, const KeyVersion& version) {
  return fmt::format(
      "sm4d {}key {} {} {}",
      version.state == VersionState::kDestroyed ? "destroyed " : "", key.name,
      NameOf(key.purpose), version.number);
}

absl::Status Damaged(std::string_view name) {
  return Error(Code::kDataLoss,
               "key {} in the key database is damaged; restore the database "
               "from a backup",
               Quoted(name));
}

auto ChangingPart(const KeyVersion& version) {
  return std::tie(version.state, version.revision, version.destroy_at,
                  version.backup);
}

auto FixedPart(const KeyVersion& version) {
  return std::tie(version.id, version.created_at, version.imported,
                  version.renumbered_from);
}

using DigestStep = void (SetDigest::*)(Fields);

void DigestKey(const NamedKey& key, DigestStep step, SetDigest& digest) {
  (digest.*step)({"key", key.name, NameOf(key.purpose), key.rotation_period,
                  key.schedule_set_at, key.period_start});
  if (key.allow_encrypt) (digest.*step)({"allow encrypt", key.name});
}

void DigestVersion(const NamedKey& key, const KeyVersion& version,
                   DigestStep step, SetDigest& digest) {
  (digest.*step)({"version", key.name, int64_t{version.number},
                  Bytes(version.id), int64_t{version.imported},
                  version.created_at, NameOf(version.state), version.revision,
                  version.destroy_at, int64_t{version.renumbered_from},
                  static_cast<int64_t>(version.backup)});
}

absl::Status AlreadyHeld(const SqlRow& holder) {
  if (VersionStateNamed(holder.Text(2)) == VersionState::kDestroyed) {
    return Error(Code::kAlreadyExists,
                 "these bytes were version {} of key {}, which was destroyed; "
                 "only another keyring will take them",
                 holder.Integer(1), Quoted(holder.Text(0)));
  }
  return Error(Code::kAlreadyExists,
               "these bytes are already held, by version {} of key {}; use "
               "that key, since sharing one between uses would weaken both",
               holder.Integer(1), Quoted(holder.Text(0)));
}

// From the four columns that start at `first`.
void TakeStoredUses(const SqlRow& row, int first, KeyUse& use) {
  const auto take = [&](int column, auto& count, int64_t& stored) {
    const int64_t now = row.Integer(first + column);
    count += now - std::exchange(stored, now);
  };
  take(0, use.encryptions, use.stored_encryptions);
  take(1, use.decryptions, use.stored_decryptions);
  take(3, use.handed_out, use.stored_handed_out);
  if (const int64_t at = row.Integer(first + 2); at > use.last_used_at) {
    use.last_used_at = at;
  }
}

// As SQL that sets `column` to the parameter, if that is higher.
std::string RaiseTo(std::string_view column, std::string_view parameter) {
  return fmt::format("{0} = CASE WHEN {0} < {1} THEN {1} ELSE {0} END", column,
                     parameter);
}

}  // namespace

absl::StatusOr<std::vector<Claim>> ClaimsOf(Purpose purpose,
                                            const KeyVersion& version) {
  std::vector<KeyId> ids = {version.id};
  if (version.material && version.material->tweak_key) {
    SM4D_ASSIGN_OR_RETURN(ids[0], KeyIdOf(version.material->key.bytes()));
    SM4D_ASSIGN_OR_RETURN(ids.emplace_back(),
                          KeyIdOf(version.material->tweak_key->bytes()));
  }
  std::vector<Claim> claims;
  for (const KeyId& id : ids) {
    if (purpose != Purpose::kEcb) claims.emplace_back(id, 0);
    if (purpose != Purpose::kCbc) claims.emplace_back(id, 1);
  }
  return claims;
}

void DigestChange(const NamedKey* before, const NamedKey& key,
                  SetDigest& digest) {
  if (before != nullptr) DigestKey(*before, &SetDigest::Remove, digest);
  DigestKey(key, &SetDigest::Add, digest);
  const size_t had = before == nullptr ? 0 : before->versions.size();
  const size_t has = key.versions.size();
  for (size_t i = 0; i < std::max(had, has); ++i) {
    if (i < had && i < has &&
        FixedPart(before->versions[i]) == FixedPart(key.versions[i]) &&
        ChangingPart(before->versions[i]) == ChangingPart(key.versions[i])) {
      continue;
    }
    if (i < had) {
      DigestVersion(key, before->versions[i], &SetDigest::Remove, digest);
    }
    if (i < has) DigestVersion(key, key.versions[i], &SetDigest::Add, digest);
  }
}

absl::StatusOr<std::vector<NamedKey>> KeyTable::Load(
    int64_t since, const KeySnapshot& known) const {
  std::vector<NamedKey> keys;
  const NamedKey* before = nullptr;
  const auto read = [&](const SqlRow& row) -> absl::Status {
    const std::string_view name = row.Text(0);
    const std::optional<Purpose> purpose = PurposeNamed(row.Text(1));
    if (!purpose) return Damaged(name);
    if (keys.empty() || keys.back().name != name) {
      // A key that came twice would be digested twice.
      if (!keys.empty() && name < keys.back().name) return Damaged(name);
      before = known.Named(name);
      keys.push_back({.name = std::string(name),
                      .purpose = *purpose,
                      .rotation_period = row.Integer(2),
                      .schedule_set_at = row.Integer(3),
                      .period_start = row.Integer(16),
                      .allow_encrypt = row.Integer(18) != 0});
    }
    return LoadVersion(row, before, keys.back());
  };
  const std::string sql = fmt::format(
      "SELECT name, purpose, rotation_period, schedule_set_at, state, wrapped, "
      "created_at, imported, revision, destroy_at, renumbered_from, backup, "
      "encryptions, decryptions, last_used_at, handed_out, period_start, "
      "version, allow_encrypt "
      "FROM keys LEFT JOIN key_versions ON key_name = name {} "
      "ORDER BY name, version",
      since < 0 ? "" : fmt::format("WHERE changed_in > {}", since));
  SM4D_RETURN_IF_ERROR(database_.Execute(sql, {}, read));
  return keys;
}

absl::StatusOr<std::optional<int64_t>> KeyTable::LoadWaitClock() const {
  std::optional<int64_t> clock;
  SM4D_RETURN_IF_ERROR(database_.Execute("SELECT milliseconds FROM wait_clock",
                                         {}, [&](const SqlRow& row) {
                                           clock = row.Integer(0);
                                           return absl::OkStatus();
                                         }));
  return clock;
}

absl::Status KeyTable::StoreWaitClock(int64_t milliseconds) const {
  return database_.Execute(
      "INSERT INTO wait_clock VALUES (1, $1) "
      "ON CONFLICT (id) DO UPDATE SET milliseconds = $1",
      {milliseconds});
}

absl::Status KeyTable::LoadUses(const KeySnapshot& keys) const {
  return database_.Execute(
      "SELECT key_name, version, encryptions, decryptions, last_used_at, "
      "handed_out "
      "FROM key_versions WHERE encryptions + decryptions + last_used_at > 0",
      {}, [&](const SqlRow& row) {
        const auto found = keys.keys().find(row.Text(0));
        if (found == keys.keys().end()) return absl::OkStatus();
        const auto version = found->second->Version(row.Integer(1));
        if (version.ok()) TakeStoredUses(row, 2, *(*version)->use);
        return absl::OkStatus();
      });
}

absl::Status KeyTable::LoadVersion(const SqlRow& row, const NamedKey* known,
                                   NamedKey& key) const {
  const std::optional<VersionState> state = VersionStateNamed(row.Text(4));
  const size_t index = key.versions.size();
  if (!state || std::cmp_not_equal(row.Integer(17), index + 1)) {
    return Damaged(key.name);
  }
  KeyVersion version = {
      .number = static_cast<uint32_t>(index + 1),
      .created_at = row.Integer(6),
      .imported = row.Integer(7) != 0,
      .state = *state,
      .revision = row.Integer(8),
      .destroy_at = row.Integer(9),
      .renumbered_from = static_cast<uint32_t>(row.Integer(10)),
      .backup = static_cast<BackupState>(row.Integer(11))};
  if (known != nullptr && index < known->versions.size()) {
    const KeyVersion& held = known->versions[index];
    version.id = held.id;
    if (version.exists()) version.material = held.material;
    // Calls in progress go on counting in it.
    version.use = held.use;
    key.versions.push_back(std::move(version));
    return absl::OkStatus();
  }
  TakeStoredUses(row, 12, *version.use);

  const absl::StatusOr<SecretBytes> bytes =
      master_.Unwrap(row.Blob(5), WrapContext(key, version));
  if (!bytes.ok()) return Damaged(key.name);
  if (*state == VersionState::kDestroyed) {
    if (bytes->size() != version.id.size()) return Damaged(key.name);
    std::ranges::copy(*bytes, version.id.begin());
  } else {
    if (!CheckKeyBytes(key.purpose, *bytes).ok()) return Damaged(key.name);
    SM4D_ASSIGN_OR_RETURN(version.material,
                          MakeKeyMaterial(*bytes, key.purpose));
    version.id = version.material->id;
  }
  key.versions.push_back(std::move(version));
  return absl::OkStatus();
}

absl::Status KeyTable::Store(const NamedKey* before, const NamedKey& key,
                             int64_t revision) const {
  if (before == nullptr) {
    SM4D_RETURN_IF_ERROR(
        database_.Execute("INSERT INTO keys (name, purpose) VALUES ($1, $2)",
                          {key.name, NameOf(key.purpose)}));
  }
  SM4D_RETURN_IF_ERROR(database_.Execute(
      "UPDATE keys SET rotation_period = $2, schedule_set_at = $3, "
      "period_start = $4, allow_encrypt = $5 WHERE name = $1",
      {key.name, key.rotation_period, key.schedule_set_at, key.period_start,
       int64_t{key.allow_encrypt}}));
  if (database_.is_shared()) {
    SM4D_RETURN_IF_ERROR(
        database_.Execute("UPDATE keys SET changed_in = $2 WHERE name = $1",
                          {key.name, revision}));
  }
  const size_t known = before == nullptr ? 0 : before->versions.size();
  for (size_t i = 0; i < key.versions.size(); ++i) {
    const KeyVersion& version = key.versions[i];
    SM4D_RETURN_IF_ERROR(i < known ? Update(key, before->versions[i], version)
                                   : Insert(key, version));
  }
  return absl::OkStatus();
}

absl::Status KeyTable::AddUses(const NamedKey& key, const KeyVersion& version,
                               const UseCounts& more) const {
  return database_.Execute(
      "UPDATE key_versions SET encryptions = encryptions + $3, "
      "decryptions = decryptions + $4, last_used_at = $5, handed_out = "
      "handed_out + $6 "
      "WHERE key_name = $1 AND version = $2",
      {key.name, int64_t{version.number}, more.encryptions, more.decryptions,
       more.last_used_at, more.handed_out});
}

absl::Status KeyTable::RaiseUses(const NamedKey& key, const KeyVersion& version,
                                 const UseCounts& least) const {
  return database_.Execute(
      fmt::format("UPDATE key_versions SET {}, {}, {}, {} "
                  "WHERE key_name = $1 AND version = $2",
                  RaiseTo("encryptions", "$3"), RaiseTo("decryptions", "$4"),
                  RaiseTo("last_used_at", "$5"), RaiseTo("handed_out", "$6")),
      {key.name, int64_t{version.number}, least.encryptions, least.decryptions,
       least.last_used_at, least.handed_out});
}

absl::StatusOr<std::string> KeyTable::Wrap(const NamedKey& key,
                                           const KeyVersion& version) const {
  const std::string context = WrapContext(key, version);
  return version.material ? master_.Wrap(BytesOf(*version.material), context)
                          : master_.Wrap(version.id, context);
}

absl::Status KeyTable::Insert(const NamedKey& key,
                              const KeyVersion& version) const {
  SM4D_ASSIGN_OR_RETURN(const std::string wrapped, Wrap(key, version));
  SM4D_RETURN_IF_ERROR(database_.Execute(
      "INSERT INTO key_versions (key_name, version, key_id, wrapped, imported, "
      "created_at, state, revision, destroy_at, renumbered_from, backup) "
      "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
      {key.name, int64_t{version.number}, Bytes(version.id), AsBytes(wrapped),
       int64_t{version.imported}, version.created_at, NameOf(version.state),
       version.revision, version.destroy_at, int64_t{version.renumbered_from},
       static_cast<int64_t>(version.backup)}));
  return Hold(key, version);
}

absl::Status KeyTable::Update(const NamedKey& key, const KeyVersion& before,
                              const KeyVersion& version) const {
  if (ChangingPart(before) == ChangingPart(version)) return absl::OkStatus();
  if (before.material && !version.material) {
    SM4D_ASSIGN_OR_RETURN(const std::string wrapped, Wrap(key, version));
    SM4D_RETURN_IF_ERROR(database_.Execute(
        "UPDATE key_versions SET wrapped = $3 "
        "WHERE key_name = $1 AND version = $2",
        {key.name, int64_t{version.number}, AsBytes(wrapped)}));
  }
  return database_.Execute(
      "UPDATE key_versions SET state = $3, revision = $4, destroy_at = $5, "
      "backup = $6 WHERE key_name = $1 AND version = $2",
      {key.name, int64_t{version.number}, NameOf(version.state),
       version.revision, version.destroy_at,
       static_cast<int64_t>(version.backup)});
}

absl::Status KeyTable::Hold(const NamedKey& key,
                            const KeyVersion& version) const {
  SM4D_ASSIGN_OR_RETURN(const std::vector<Claim> claims,
                        ClaimsOf(key.purpose, version));
  for (const auto& [id, slot] : claims) {
    // The constraint decides. This look only lets the error name the holder.
    SM4D_RETURN_IF_ERROR(database_.Execute(
        "SELECT key_name, version, state "
        "FROM held_bytes JOIN key_versions USING (key_name, version) "
        "WHERE held_bytes.key_id = $1 AND slot = $2",
        {Bytes(id), slot}, AlreadyHeld));
    SM4D_RETURN_IF_ERROR(database_.Execute(
        "INSERT INTO held_bytes VALUES ($1, $2, $3, $4)",
        {Bytes(id), slot, key.name, int64_t{version.number}}));
  }
  return absl::OkStatus();
}

}  // namespace sm4d
