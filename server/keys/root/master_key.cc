#include "server/keys/root/master_key.h"

#include <spdlog/spdlog.h>

#include <optional>
#include <utility>

#include "common/format/primitives.h"

namespace sm4d {
namespace {

constexpr std::string_view kMasterContext = "sm4d master key";

absl::Status MasterKeyDamaged() {
  return Error(Code::kDataLoss,
               "the master key in the key database is damaged; restore the "
               "database from a backup");
}

absl::StatusOr<RootKeys> RootKeysForNewDatabase(const RootKeySource& source,
                                                bool is_shared, bool& found) {
  absl::StatusOr<RootKeys> roots = source.Read();
  found = roots.ok();
  if (is_shared && absl::IsNotFound(roots.status())) {
    return Error(Code::kFailedPrecondition,
                 "{} is missing; daemons that share a database make none, so "
                 "give each the same, such as from `openssl rand -hex 16`",
                 source.Describe());
  }
  // A link to nowhere may be a volume that is not mounted yet.
  std::error_code ignored;
  if (!source.may_create || !absl::IsNotFound(roots.status()) ||
      std::filesystem::is_symlink(source.file, ignored)) {
    return roots;
  }
  SM4D_ASSIGN_OR_RETURN(RootKeys made, source.WriteNewKey({}));
  spdlog::info("made {}; without a copy of it no key can be recovered",
               source.Describe());
  return made;
}

absl::StatusOr<RootKeys> RootKeysIncluding(const KeyId& needed,
                                           const RootKeySource& source) {
  absl::StatusOr<RootKeys> roots = source.Read();
  if (absl::IsNotFound(roots.status())) {
    return Error(Code::kFailedPrecondition,
                 "{} is missing, and the stored keys need it (id {}); restore "
                 "it, or name it with --root-key",
                 source.Describe(), Hex(needed));
  }
  SM4D_RETURN_IF_ERROR(roots.status());
  if (KeyWithId(*roots, needed) == nullptr) {
    SM4D_ASSIGN_OR_RETURN(const KeyId id, KeyIdOf(roots->front()));
    return Error(Code::kFailedPrecondition,
                 "{} is the wrong one: it has id {}, and the stored keys need "
                 "id {}; restore that one, or to rotate, list it on the line "
                 "after the new one",
                 source.Describe(), Hex(id), Hex(needed));
  }
  return roots;
}

void WarnIfOpenToOthers(const RootKeySource& source) {
  using std::filesystem::perms;
  std::error_code unreadable;
  if (source.is_file() &&
      (std::filesystem::status(source.file, unreadable).permissions() &
       perms::others_all) != perms::none) {
    spdlog::warn("{} is open to other users; give it mode 0600",
                 source.Describe());
  }
}

absl::StatusOr<SecretBytes> UnwrapKey(const sm4::Backend& backend, Bytes under,
                                      Bytes wrapped, std::string_view context) {
  SM4D_ASSIGN_OR_RETURN(const KeyWrapper wrapper,
                        KeyWrapper::Of(backend, under));
  SM4D_ASSIGN_OR_RETURN(SecretBytes key, wrapper.Unwrap(wrapped, context));
  if (key.size() != sm4::kKeyBytes) return MasterKeyDamaged();
  return key;
}

// One for each root key, so that a former root key opens no later backup.
absl::StatusOr<SecretBytes> BackupKeyFor(Bytes master, const KeyId& root_id) {
  return HkdfExpand(master, {AsBytes(kBackupKeyContext), root_id},
                    sm4::kKeyBytes);
}

// The wrapped master key's nonce follows from its salt. That says that the
// database has a digest, in a way that cannot be removed without the root key.
absl::StatusOr<SecretBytes> NonceFor(Bytes master, Bytes salt) {
  return HkdfExpand(master, {AsBytes("sm4d has a digest"), salt},
                    kRecordHeaderBytes - kRecordNonceOffset);
}

// `wrapped` has been accepted by KeyIdOfRecord.
bool SaysThereIsADigest(Bytes master, std::string_view wrapped) {
  const Bytes header = AsBytes(wrapped).first(kRecordHeaderBytes);
  const auto nonce = NonceFor(
      master, header.first(kRecordNonceOffset).subspan(kRecordSaltOffset));
  return !nonce.ok() ||
         EqualInConstantTime(*nonce, header.subspan(kRecordNonceOffset));
}

absl::StatusOr<MasterKeyRow> RowUnder(const KeyWrapper& root, Bytes master) {
  SM4D_ASSIGN_OR_RETURN(SecretBytes random,
                        RandomKey(kRecordNonceOffset - kRecordSaltOffset));
  SM4D_ASSIGN_OR_RETURN(const SecretBytes nonce, NonceFor(master, random));
  random.insert(random.end(), nonce.begin(), nonce.end());
  SM4D_ASSIGN_OR_RETURN(const SecretBytes backup_key,
                        BackupKeyFor(master, root.id()));
  MasterKeyRow row;
  SM4D_ASSIGN_OR_RETURN(row.wrapped, root.Wrap(master, kMasterContext, random));
  SM4D_ASSIGN_OR_RETURN(row.wrapped_backup_key,
                        root.Wrap(backup_key, kBackupKeyContext));
  return row;
}

void ReplaceRow(const Database& database, const MasterKeyRow& before,
                const MasterKeyRow& after, SetDigest& digest) {
  const auto stored = [&](const MasterKeyRow& row) {
    return database.is_shared() ? AsBytes(row.wrapped_backup_key) : Bytes();
  };
  if (!before.wrapped.empty()) {
    digest.Remove({"master key", before.wrapped, stored(before)});
  }
  digest.Add({"master key", after.wrapped, stored(after)});
}

// `before` is empty for a new database.
absl::Status StoreRow(Database& database, const MasterKeyRow& before,
                      const MasterKeyRow& after, SetDigest& digest) {
  ReplaceRow(database, before, after, digest);
  SM4D_RETURN_IF_ERROR(database.Execute(
      before.wrapped.empty()
          ? "INSERT INTO master_key (id, wrapped) VALUES (1, $1)"
          : "UPDATE master_key SET wrapped = $1",
      {AsBytes(after.wrapped)}));
  if (!database.is_shared()) return absl::OkStatus();
  return database.Execute("UPDATE master_key SET wrapped_backup_key = $1",
                          {AsBytes(after.wrapped_backup_key)});
}

}  // namespace

MasterKey::MasterKey(std::unique_ptr<Ledger> ledger, RootKeySource source,
                     const sm4::Backend& backend, Bytes key, KeyWrapper wrapper)
    : ledger_(std::move(ledger)),
      database_(ledger_->database()),
      source_(std::move(source)),
      backend_(backend),
      key_(key.begin(), key.end()),
      wrapper_(std::move(wrapper)),
      revision_(*ledger_, Part::kRootKey, [this](int64_t, SetDigest& digest) {
        return LoadRoot(digest);
      }) {}

absl::StatusOr<std::unique_ptr<MasterKey>> MasterKey::Open(
    Database& database, const RootKeySource& source,
    const LedgerOptions& ledger_options, const sm4::Backend& backend) {
  std::optional<std::string> wrapped;
  // Keys with no master key over them are damage, not a new database.
  SM4D_RETURN_IF_ERROR(database.Execute(
      "SELECT (SELECT wrapped FROM master_key) "
      "WHERE EXISTS (SELECT 1 FROM master_key) OR EXISTS (SELECT 1 FROM keys)",
      {}, [&](const SqlRow& row) {
        wrapped = row.Text(0);
        return absl::OkStatus();
      }));

  RootKeys roots;
  KeyId root_id = {};
  SecretBytes key;
  bool found_only_root = false;
  Ledger::Origin origin;
  if (wrapped) {
    const auto needed = KeyIdOfRecord(AsBytes(*wrapped), RecordType::kValue);
    if (!needed.ok()) return MasterKeyDamaged();
    root_id = *needed;
    SM4D_ASSIGN_OR_RETURN(roots, RootKeysIncluding(root_id, source));
    auto unwrapped = UnwrapKey(backend, *KeyWithId(roots, root_id),
                               AsBytes(*wrapped), kMasterContext);
    if (!unwrapped.ok()) return MasterKeyDamaged();
    key = *std::move(unwrapped);
    origin.predates_ledger = !SaysThereIsADigest(key, *wrapped);
  } else {
    SM4D_ASSIGN_OR_RETURN(
        roots,
        RootKeysForNewDatabase(source, database.is_shared(), found_only_root));
    SM4D_ASSIGN_OR_RETURN(key, RandomKey(sm4::kKeyBytes));
    SM4D_RETURN_IF_ERROR(source.MakeSureOf(roots.front()));
    SM4D_ASSIGN_OR_RETURN(const KeyWrapper root,
                          KeyWrapper::Of(backend, roots.front()));
    root_id = root.id();
    SM4D_ASSIGN_OR_RETURN(MasterKeyRow row, RowUnder(root, key));
    origin.create = [&database, row = std::move(row)](SetDigest& digest) {
      return StoreRow(database, {}, row, digest);
    };
  }
  WarnIfOpenToOthers(source);

  auto ledger = Ledger::Open(database, key, ledger_options, origin);
  // Another daemon's first start was the quicker, and its master key stands.
  if (!wrapped && absl::IsAlreadyExists(ledger.status())) {
    return Open(database, source, ledger_options, backend);
  }
  SM4D_RETURN_IF_ERROR(ledger.status());
  SM4D_ASSIGN_OR_RETURN(KeyWrapper wrapper, KeyWrapper::Of(backend, key));
  std::unique_ptr<MasterKey> master(new MasterKey(
      *std::move(ledger), source, backend, key, std::move(wrapper)));
  SM4D_RETURN_IF_ERROR(master->revision_.Refresh());
  SM4D_RETURN_IF_ERROR(master->MoveTo(roots.front(), root_id));
  if (found_only_root) {
    spdlog::warn(
        "found a root key but no keys, so starting an empty keyring; "
        "if there were keys here, restore a backup");
  }
  return master;
}

absl::Status MasterKey::MoveTo(Bytes root, const KeyId& from) {
  SM4D_ASSIGN_OR_RETURN(const KeyWrapper over, KeyWrapper::Of(backend_, root));
  SM4D_ASSIGN_OR_RETURN(MasterKeyRow row, RowUnder(over, key_));
  const bool rotates = over.id() != from;
  if (!rotates) {
    const std::scoped_lock lock(mutex_);
    if (!database_.is_shared()) {
      row_.wrapped_backup_key = row.wrapped_backup_key;
    }
    if (SaysThereIsADigest(key_, row_.wrapped)) return absl::OkStatus();
  }
  if (rotates) SM4D_RETURN_IF_ERROR(source_.MakeSureOf(root));
  const auto write = [&](int64_t /*number*/,
                         SetDigest& digest) -> absl::Status {
    if (root_id() != from && root_id() != over.id()) {
      return Error(Code::kFailedPrecondition,
                   "another daemon has just rotated the root key, to id {}; "
                   "list that one in {}, and try again",
                   Hex(root_id()), source_.Describe());
    }
    if (rotates) {
      SM4D_ASSIGN_OR_RETURN(const SecretBytes former, BackupKeyFor(key_, from));
      SM4D_RETURN_IF_ERROR(InsertBackupKey(former));
    }
    return StoreRow(database_, row_, row, digest);
  };
  SM4D_RETURN_IF_ERROR(
      revision_.Change(write, [&] { SetRoot(over.id(), std::move(row)); }));
  if (rotates) {
    spdlog::info("rotated {} from id {} to id {}; keep a copy of the new one",
                 source_.Describe(), Hex(from), Hex(over.id()));
  }
  return absl::OkStatus();
}

absl::StatusOr<Revision::Loaded> MasterKey::LoadRoot(SetDigest& digest) {
  MasterKeyRow row;
  SM4D_RETURN_IF_ERROR(database_.Execute(
      database_.is_shared()
          ? "SELECT wrapped, wrapped_backup_key FROM master_key"
          : "SELECT wrapped, '' FROM master_key",
      {}, [&](const SqlRow& found) {
        row = {std::string(found.Text(0)), std::string(found.Text(1))};
        return absl::OkStatus();
      }));
  const auto id = KeyIdOfRecord(AsBytes(row.wrapped), RecordType::kValue);
  if (!id.ok() || (database_.is_shared() &&
                   id != KeyIdOfRecord(AsBytes(row.wrapped_backup_key),
                                       RecordType::kValue))) {
    return MasterKeyDamaged();
  }
  // Backups could not be sealed, since only a start reads the root key for
  // that.
  if (!database_.is_shared() && !row_.wrapped.empty()) {
    return Error(Code::kDataLoss,
                 "the root key in the key database has changed; restart sm4d");
  }
  ReplaceRow(database_, row_, row, digest);
  return Revision::Loaded{[this, id = *id, row] { SetRoot(id, row); }};
}

void MasterKey::SetRoot(const KeyId& id, MasterKeyRow row) {
  const std::scoped_lock lock(mutex_);
  root_id_ = id;
  row_ = std::move(row);
}

absl::StatusOr<RootRotation> MasterKey::RotateRoot() {
  SM4D_RETURN_IF_ERROR(revision_.Refresh());
  const KeyId former_id = root_id_;
  SM4D_ASSIGN_OR_RETURN(RootKeys roots, source_.ReadAgain());
  const SecretBytes* in_use = KeyWithId(roots, former_id);
  // A source that has missed a rotation would undo it, and a key that only this
  // daemon had would shut the others out.
  if (database_.is_shared() && (in_use == nullptr || in_use == roots.data())) {
    return Error(Code::kFailedPrecondition,
                 "{} must list a new key and then the one in use, id {}; give "
                 "every daemon that list, and try again",
                 source_.Describe(), Hex(former_id));
  }
  if (in_use == roots.data()) {
    if (!source_.is_file()) {
      return Error(Code::kFailedPrecondition,
                   "{} is still the one in use; have it give a new key on the "
                   "line before that one, then {}",
                   source_.Describe(),
                   source_.command.empty() ? "restart sm4d" : "try again");
    }
    absl::StatusOr<RootKeys> written = source_.WriteNewKey(std::move(roots));
    if (!written.ok()) {
      return Error(Code::kFailedPrecondition,
                   "{}; put a new key on the file's first line yourself, and "
                   "try again",
                   MessageOf(written.status()));
    }
    roots = *std::move(written);
  }
  SM4D_RETURN_IF_ERROR(MoveTo(roots.front(), former_id));
  return RootRotation{root_id(), former_id, source_.Describe()};
}

absl::StatusOr<std::string> MasterKey::SealBackup(
    Bytes contents, int64_t created_microseconds) const {
  std::unique_lock lock(mutex_);
  SM4D_ASSIGN_OR_RETURN(const SecretBytes key, BackupKeyFor(key_, root_id()));
  const std::string header =
      BackupHeader(created_microseconds, AsBytes(row_.wrapped_backup_key));
  lock.unlock();
  SM4D_ASSIGN_OR_RETURN(const KeyWrapper sealer, KeyWrapper::Of(backend_, key));
  SM4D_ASSIGN_OR_RETURN(const std::string body, sealer.Wrap(contents, header));
  return header + body;
}

absl::StatusOr<BackupContents> MasterKey::OpenBackup(
    const BackupLayout& backup, const RootKeys& offered) const {
  SM4D_ASSIGN_OR_RETURN(SecretBytes key, FindBackupKey(backup, offered));
  SM4D_ASSIGN_OR_RETURN(BackupContents contents,
                        sm4d::OpenBackup(backend_, backup, key));
  contents.backup_keys.push_back(std::move(key));
  return contents;
}

absl::StatusOr<SecretBytes> MasterKey::FindBackupKey(
    const BackupLayout& backup, const RootKeys& offered) const {
  SM4D_ASSIGN_OR_RETURN(std::vector<SecretBytes> known, KnownBackupKeys());
  SM4D_ASSIGN_OR_RETURN(known.emplace_back(), BackupKeyFor(key_, root_id()));
  if (const SecretBytes* key = KeyWithId(known, backup.backup_key_id)) {
    return *key;
  }
  absl::StatusOr<RootKeys> listed = RootKeys();
  const SecretBytes* root = KeyWithId(offered, backup.root_key_id);
  if (root == nullptr) {
    listed = source_.ReadAgain();
    if (!listed.ok()) {
      return Error(
          Code::kFailedPrecondition,
          "{}; give the backup's root key, id {}, with `backup restore "
          "--root-key FILE`",
          MessageOf(listed.status()), Hex(backup.root_key_id));
    }
    root = KeyWithId(*listed, backup.root_key_id);
  }
  if (root == nullptr) {
    return Error(Code::kFailedPrecondition,
                 "the backup needs the root key with id {}, which {}; give it "
                 "with `backup restore --root-key FILE`, or first restore a "
                 "later backup of the same keyring",
                 Hex(backup.root_key_id),
                 offered.empty() ? "this daemon does not have"
                                 : "is not in the file given");
  }
  return UnwrapBackupKey(backend_, backup, *root);
}

absl::StatusOr<std::vector<SecretBytes>> MasterKey::KnownBackupKeys() const {
  std::vector<SecretBytes> keys;
  SM4D_RETURN_IF_ERROR(database_.Execute(
      "SELECT wrapped FROM backup_keys ORDER BY key_id", {},
      [&](const SqlRow& row) {
        // A damaged one must not keep new backups from being made.
        auto key = wrapper_.Unwrap(row.Blob(0), kBackupKeyContext);
        if (key.ok()) keys.push_back(*std::move(key));
        return absl::OkStatus();
      }));
  return keys;
}

absl::Status MasterKey::LearnBackupKeys(
    const std::vector<SecretBytes>& keys) const {
  return database_.Transact([&]() -> absl::Status {
    for (const SecretBytes& key : keys) {
      SM4D_RETURN_IF_ERROR(InsertBackupKey(key));
    }
    return absl::OkStatus();
  });
}

absl::Status MasterKey::InsertBackupKey(Bytes key) const {
  SM4D_ASSIGN_OR_RETURN(const KeyId id, KeyIdOf(key));
  SM4D_ASSIGN_OR_RETURN(const std::string wrapped,
                        wrapper_.Wrap(key, kBackupKeyContext));
  return database_.Execute(
      "INSERT INTO backup_keys VALUES ($1, $2) ON CONFLICT DO NOTHING",
      {Bytes(id), AsBytes(wrapped)});
}

}  // namespace sm4d
