#include "server/keyring/keyring.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "common/key_name.h"
#include "common/limits.h"
#include "server/format/primitives.h"

namespace sm4d {
namespace {

constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

int64_t NextDue(const NamedKey& key) {
  int64_t due = key.NextRotation().value_or(kNever);
  for (const KeyVersion& version : key.versions) {
    if (version.state == VersionState::kDestroying) {
      due = std::min(due, version.destroy_at);
    }
  }
  return due;
}

// A transition that has already been made leaves the state as it is.
absl::StatusOr<VersionState> StateAfter(Transition transition,
                                        const NamedKey& key,
                                        const KeyVersion& version) {
  using enum VersionState;
  const VersionState state = version.state;
  switch (transition) {
    case Transition::kDisable:
      return std::max(state, kDisabled);
    case Transition::kEnable:
      if (state > kDisabled) return NotEnabled(key, version);
      return kEnabled;
    case Transition::kDestroy:
      if (state != kEnabled) return std::max(state, kDestroying);
      return Error(Code::kFailedPrecondition,
                   "version {1} of key {0} is enabled, and only a disabled one "
                   "can be destroyed; first run `sm4ctl key disable {2} "
                   "--version {1}`, and see that nothing needs it",
                   Quoted(key.name), version.number, key.name);
    case Transition::kCancelDestruction:
      if (state == kDestroyed) return NotEnabled(key, version);
      return std::min(state, kDisabled);
  }
  return state;
}

UseCounts UnstoredUses(const KeyUse& use) {
  return {use.encryptions - use.stored_encryptions,
          use.decryptions - use.stored_decryptions, use.last_used_at};
}

bool HasUnstoredUses(const KeySnapshot& keys) {
  for (const auto& [name, key] : keys.keys()) {
    for (const KeyVersion& version : key->versions) {
      const UseCounts more = UnstoredUses(*version.use);
      if (more.encryptions != 0 || more.decryptions != 0) return true;
    }
  }
  return false;
}

}  // namespace

Keyring::Keyring(Database& database, KeyringOptions options,
                 std::unique_ptr<MasterKey> master)
    : database_(database),
      options_(std::move(options)),
      master_(std::move(master)),
      table_(database, master_->wrapper()),
      revision_(database, "keys",
                [this](int64_t since) { return Load(since); }) {}

absl::StatusOr<std::unique_ptr<Keyring>> Keyring::Open(
    Database& database, const KeyringOptions& options,
    const sm4::Backend& backend) {
  SM4D_ASSIGN_OR_RETURN(auto master,
                        MasterKey::Open(database, options.root, backend));
  std::unique_ptr<Keyring> keyring(
      new Keyring(database, options, std::move(master)));
  // With no backup folder there is nothing to wait for, unless another daemon
  // has one.
  if (options.backup_folder.empty() && !database.is_shared()) {
    SM4D_RETURN_IF_ERROR(database.Execute(
        "UPDATE key_versions SET backup = $1 WHERE backup = $2",
        {static_cast<int64_t>(BackupState::kNone),
         static_cast<int64_t>(BackupState::kAwaited)}));
  }
  SM4D_RETURN_IF_ERROR(keyring->revision_.Refresh());
  return keyring;
}

Keyring::~Keyring() {
  if (!HasUnstoredUses(*snapshot())) return;
  if (const absl::Status status = StoreUseCounts(); !status.ok()) {
    spdlog::warn("the use counts were not stored: {}", MessageOf(status));
  }
}

absl::Status Keyring::Load(int64_t since) {
  SM4D_ASSIGN_OR_RETURN(std::vector<NamedKey> keys, table_.Load(since));
  const std::shared_ptr<const KeySnapshot> before = snapshot();
  for (NamedKey& key : keys) {
    const auto known = before->keys().find(key.name);
    if (known == before->keys().end()) continue;
    // Calls in progress go on counting in these.
    const std::vector<KeyVersion>& versions = known->second->versions;
    for (size_t i = 0; i < std::min(versions.size(), key.versions.size());
         ++i) {
      key.versions[i].use = versions[i].use;
    }
  }
  Publish(std::move(keys));
  return absl::OkStatus();
}

std::shared_ptr<const KeySnapshot> Keyring::snapshot() const {
  const std::scoped_lock lock(snapshot_mutex_);
  return snapshot_;
}

absl::StatusOr<NamedKeyPtr> Keyring::Create(std::string_view name,
                                            Purpose purpose) {
  return ChangeKey(name, [&]() -> absl::StatusOr<std::optional<NamedKey>> {
    SM4D_ASSIGN_OR_RETURN(NamedKey key, NewKey(name, purpose));
    SM4D_RETURN_IF_ERROR(AddRandomVersion(key));
    return key;
  });
}

absl::StatusOr<NamedKeyPtr> Keyring::Rotate(std::string_view name,
                                            bool callers_name_version) {
  return ChangeKey(name, [&]() -> absl::StatusOr<std::optional<NamedKey>> {
    SM4D_ASSIGN_OR_RETURN(const NamedKeyPtr found, snapshot()->Find(name));
    const KeyVersion* only = found->Only();
    if (found->purpose != Purpose::kAead && only != nullptr && only->exists() &&
        !callers_name_version) {
      return Error(Code::kFailedPrecondition,
                   "key {} has purpose {}, whose data does not say which "
                   "version is its own, so a second version would break every "
                   "caller that names none; make a new key instead, or have "
                   "them all name version {} and then rotate with "
                   "--callers-name-version",
                   Quoted(name), NameOf(found->purpose), only->number);
    }
    NamedKey key = *found;
    SM4D_RETURN_IF_ERROR(AddRandomVersion(key));
    return key;
  });
}

absl::StatusOr<NamedKeyPtr> Keyring::Import(std::string_view name,
                                            Purpose purpose, Bytes bytes,
                                            bool new_version) {
  SM4D_RETURN_IF_ERROR(CheckKeyBytes(purpose, bytes));
  return ChangeKey(name, [&]() -> absl::StatusOr<std::optional<NamedKey>> {
    NamedKey key = {.purpose = purpose};
    if (new_version) {
      SM4D_ASSIGN_OR_RETURN(const NamedKeyPtr found, snapshot()->Find(name));
      key = *found;
    } else {
      SM4D_ASSIGN_OR_RETURN(key, NewKey(name, purpose));
    }
    if (key.purpose != purpose) {
      return Error(Code::kFailedPrecondition,
                   "key {} has purpose {} for life, not {}; import under a new "
                   "name",
                   Quoted(name), NameOf(key.purpose), NameOf(purpose));
    }
    SM4D_RETURN_IF_ERROR(AddVersion(key, bytes, /*imported=*/true));
    return key;
  });
}

absl::StatusOr<NamedKeyPtr> Keyring::SetRotationPeriod(std::string_view name,
                                                       int64_t seconds) {
  const int64_t shortest = options_.shortest_rotation.count();
  if (seconds != 0 && (seconds < shortest || seconds > kLongestKeyPeriod)) {
    return Error(Code::kInvalidArgument,
                 "a rotation period must be from {} seconds, which is the "
                 "setting keys.shortest_rotation, to 100 years",
                 shortest);
  }
  return ChangeKey(name, [&]() -> absl::StatusOr<std::optional<NamedKey>> {
    SM4D_ASSIGN_OR_RETURN(const NamedKeyPtr found, snapshot()->Find(name));
    if (found->rotation_period == seconds) return std::nullopt;
    if (found->purpose != Purpose::kAead) {
      return Error(
          Code::kFailedPrecondition,
          "key {} has purpose {}, whose data does not say which version "
          "is its own, so it rotates only by hand",
          Quoted(name), NameOf(found->purpose));
    }
    NamedKey key = *found;
    key.rotation_period = seconds;
    key.schedule_set_at = std::max(options_.now(), key.schedule_set_at + 1);
    return key;
  });
}

absl::StatusOr<NamedKeyPtr> Keyring::Apply(Transition transition,
                                           std::string_view name,
                                           uint32_t number) {
  return ChangeKey(name, [&]() -> absl::StatusOr<std::optional<NamedKey>> {
    SM4D_ASSIGN_OR_RETURN(const NamedKeyPtr found, snapshot()->Find(name));
    SM4D_ASSIGN_OR_RETURN(const KeyVersion* before, found->Version(number));
    SM4D_ASSIGN_OR_RETURN(const VersionState state,
                          StateAfter(transition, *found, *before));
    if (state == before->state) return std::nullopt;
    NamedKey key = *found;
    KeyVersion& version = key.versions[number - 1];
    version.state = state;
    ++version.revision;
    version.destroy_at = state == VersionState::kDestroying
                             ? options_.now() + options_.destroy_wait.count()
                             : 0;
    return key;
  });
}

absl::StatusOr<RootRotation> Keyring::RotateRoot() {
  const std::scoped_lock lock(root_mutex_);
  SM4D_ASSIGN_OR_RETURN(RootRotation rotation, master_->RotateRoot());
  ++changes_;
  return rotation;
}

absl::Status Keyring::RunSchedule(const Teller& tell) {
  const int64_t now = options_.now();
  if (now < next_due_) return absl::OkStatus();
  std::vector<std::string> events;
  const auto plan = [&](std::vector<NamedKey>& changed) -> absl::Status {
    events.clear();
    const std::shared_ptr<const KeySnapshot> before = snapshot();
    for (const auto& [name, found] : before->keys()) {
      if (now < NextDue(*found)) continue;
      NamedKey& key = changed.emplace_back(*found);
      const auto note = [&](std::string_view verb, const KeyVersion& version) {
        events.push_back(
            fmt::format("the schedule {} key {}: version {}, id {}", verb,
                        key.name, version.number, Hex(version.id)));
      };
      for (KeyVersion& version : key.versions) {
        if (version.state != VersionState::kDestroying) continue;
        if (now < version.destroy_at) continue;
        version.state = VersionState::kDestroyed;
        version.material = nullptr;
        version.destroy_at = now;
        ++version.revision;
        note("destroyed", version);
      }
      if (now >= key.NextRotation().value_or(kNever)) {
        SM4D_RETURN_IF_ERROR(AddRandomVersion(key));
        note("rotated", key.versions.back());
      }
    }
    return absl::OkStatus();
  };
  SM4D_RETURN_IF_ERROR(Commit(plan));
  if (!events.empty()) ++changes_;
  for (const std::string& event : events) {
    spdlog::info("{}", event);
    if (tell) tell(event);
  }
  return absl::OkStatus();
}

absl::Status Keyring::StoreUseCounts() {
  if (!database_.is_shared() && !HasUnstoredUses(*snapshot())) {
    return absl::OkStatus();
  }
  std::vector<std::pair<std::shared_ptr<KeyUse>, UseCounts>> added;
  const auto write = [&](int64_t /*revision*/) -> absl::StatusOr<bool> {
    added.clear();
    const std::shared_ptr<const KeySnapshot> keys = snapshot();
    if (database_.is_shared()) SM4D_RETURN_IF_ERROR(table_.LoadUses(*keys));
    for (const auto& [name, key] : keys->keys()) {
      for (const KeyVersion& version : key->versions) {
        const UseCounts more = UnstoredUses(*version.use);
        if (more.encryptions == 0 && more.decryptions == 0) continue;
        SM4D_RETURN_IF_ERROR(table_.AddUses(*key, version, more));
        added.emplace_back(version.use, more);
      }
    }
    return false;
  };
  return revision_.Change(write, [&] {
    for (const auto& [use, more] : added) {
      use->stored_encryptions += more.encryptions;
      use->stored_decryptions += more.decryptions;
    }
  });
}

absl::StatusOr<MergeReport> Keyring::Merge(const std::vector<NamedKey>& saved,
                                           bool dry_run) {
  const auto make_plan = [&] {
    return PlanMerge(*snapshot(), saved,
                     options_.now() + options_.destroy_wait.count());
  };
  MergePlan plan;
  if (dry_run) {
    SM4D_RETURN_IF_ERROR(revision_.Refresh());
    SM4D_ASSIGN_OR_RETURN(plan, make_plan());
    return std::move(plan.report);
  }
  // Or a use that the backup has counted would be added to its count.
  SM4D_RETURN_IF_ERROR(StoreUseCounts());
  const auto write = [&](int64_t revision) -> absl::StatusOr<bool> {
    SM4D_ASSIGN_OR_RETURN(plan, make_plan());
    SM4D_RETURN_IF_ERROR(Store(plan.keys, revision));
    const std::map<std::shared_ptr<KeyUse>, std::shared_ptr<KeyUse>> theirs(
        plan.uses.begin(), plan.uses.end());
    for (const NamedKey& key : plan.keys) {
      for (const KeyVersion& version : key.versions) {
        const auto found = theirs.find(version.use);
        if (found == theirs.end()) continue;
        const KeyUse& use = *found->second;
        SM4D_RETURN_IF_ERROR(table_.RaiseUses(
            key, version,
            {use.encryptions, use.decryptions, use.last_used_at}));
      }
    }
    return true;
  };
  absl::Status counted;
  SM4D_RETURN_IF_ERROR(revision_.Change(write, [&] {
    Publish(std::move(plan.keys));
    counted = table_.LoadUses(*snapshot());
  }));
  ++changes_;
  SM4D_RETURN_IF_ERROR(counted);
  return std::move(plan.report);
}

absl::Status Keyring::MarkBackedUp(const VersionCounts& counts) {
  if (counts.empty()) return absl::OkStatus();
  return Commit([&](std::vector<NamedKey>& changed) -> absl::Status {
    for (const auto& [name, count] : counts) {
      SM4D_ASSIGN_OR_RETURN(const NamedKeyPtr found, snapshot()->Find(name));
      NamedKey& key = changed.emplace_back(*found);
      for (KeyVersion& version : std::span(key.versions).first(count)) {
        version.backup = BackupState::kDone;
      }
    }
    return absl::OkStatus();
  });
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
  return NamedKey{std::string(name), purpose};
}

absl::Status Keyring::AddRandomVersion(NamedKey& key) const {
  SM4D_ASSIGN_OR_RETURN(const SecretBytes bytes,
                        RandomKey(KeyBytesFor(key.purpose)));
  return AddVersion(key, bytes, /*imported=*/false);
}

absl::Status Keyring::AddVersion(NamedKey& key, Bytes bytes,
                                 bool imported) const {
  if (key.versions.size() >= kMaxKeyVersions) {
    return Error(Code::kResourceExhausted,
                 "key {} has {} versions, which is the limit; make a new key",
                 Quoted(key.name), kMaxKeyVersions);
  }
  SM4D_ASSIGN_OR_RETURN(const KeyLease material, MakeKeyMaterial(bytes));
  key.versions.push_back(
      {.number = static_cast<uint32_t>(key.versions.size() + 1),
       .id = material->id,
       .created_at = options_.now(),
       .imported = imported,
       .material = material,
       .backup = options_.backup_folder.empty() ? BackupState::kNone
                                                : BackupState::kAwaited});
  return absl::OkStatus();
}

absl::StatusOr<NamedKeyPtr> Keyring::ChangeKey(std::string_view name,
                                               const KeyPlan& plan) {
  // Not from the next snapshot, which may have another daemon's version too.
  NamedKeyPtr changed;
  SM4D_RETURN_IF_ERROR(Commit([&](std::vector<NamedKey>& keys) -> absl::Status {
    SM4D_ASSIGN_OR_RETURN(const std::optional<NamedKey> key, plan());
    changed =
        key ? std::make_shared<NamedKey>(keys.emplace_back(*key)) : nullptr;
    return absl::OkStatus();
  }));
  if (changed == nullptr) return snapshot()->Find(name);
  ++changes_;
  return changed;
}

absl::Status Keyring::Commit(
    const std::function<absl::Status(std::vector<NamedKey>&)>& plan) {
  std::vector<NamedKey> keys;
  const auto write = [&](int64_t revision) -> absl::StatusOr<bool> {
    keys.clear();
    SM4D_RETURN_IF_ERROR(plan(keys));
    SM4D_RETURN_IF_ERROR(Store(keys, revision));
    return !keys.empty();
  };
  return revision_.Change(write, [&] { Publish(std::move(keys)); });
}

absl::Status Keyring::Store(const std::vector<NamedKey>& keys,
                            int64_t revision) const {
  const std::shared_ptr<const KeySnapshot> before = snapshot();
  for (const NamedKey& key : keys) {
    const auto found = before->keys().find(key.name);
    SM4D_RETURN_IF_ERROR(table_.Store(
        found == before->keys().end() ? nullptr : found->second.get(), key,
        revision));
  }
  return absl::OkStatus();
}

void Keyring::Publish(std::vector<NamedKey> keys) {
  // Held so that it is freed outside the lock.
  const std::shared_ptr<const KeySnapshot> before = snapshot();
  auto next = std::make_shared<KeySnapshot>(*before);
  for (NamedKey& key : keys) {
    next->Put(std::make_shared<const NamedKey>(std::move(key)));
  }
  int64_t due = kNever;
  for (const auto& [name, key] : next->keys()) {
    due = std::min(due, NextDue(*key));
  }
  next_due_ = due;
  const std::scoped_lock lock(snapshot_mutex_);
  snapshot_ = std::move(next);
}

}  // namespace sm4d
