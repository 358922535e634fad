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

void Raise(std::atomic<int64_t>& count, int64_t floor) {
  const int64_t now = count;
  if (floor > now) count += floor - now;
}

}  // namespace

Keyring::Keyring(Database& database, KeyringOptions options,
                 std::unique_ptr<MasterKey> master)
    : database_(database),
      options_(std::move(options)),
      master_(std::move(master)),
      table_(database, master_->wrapper()) {}

absl::StatusOr<std::unique_ptr<Keyring>> Keyring::Open(
    Database& database, const KeyringOptions& options,
    const sm4::Backend& backend) {
  SM4D_ASSIGN_OR_RETURN(auto master,
                        MasterKey::Open(database, options.root, backend));
  std::unique_ptr<Keyring> keyring(
      new Keyring(database, options, std::move(master)));
  SM4D_RETURN_IF_ERROR(keyring->Load());
  return keyring;
}

Keyring::~Keyring() {
  if (const absl::Status status = StoreUseCounts(); !status.ok()) {
    spdlog::warn("the use counts were not stored: {}", MessageOf(status));
  }
}

absl::Status Keyring::Load() {
  // With no backup folder there is nothing to wait for.
  if (options_.backup_folder.empty()) {
    SM4D_RETURN_IF_ERROR(database_.Execute(
        "UPDATE key_versions SET backup = $1 WHERE backup = $2",
        {static_cast<int64_t>(BackupState::kNone),
         static_cast<int64_t>(BackupState::kAwaited)}));
  }
  SM4D_ASSIGN_OR_RETURN(std::vector<NamedKey> keys, table_.Load());
  Publish(std::move(keys));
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
  SM4D_RETURN_IF_ERROR(AddRandomVersion(key));
  return CommitChange(std::move(key));
}

absl::StatusOr<NamedKeyPtr> Keyring::Rotate(std::string_view name) {
  const std::scoped_lock lock(change_mutex_);
  SM4D_ASSIGN_OR_RETURN(const NamedKeyPtr found, snapshot()->Find(name));
  NamedKey key = *found;
  SM4D_RETURN_IF_ERROR(AddRandomVersion(key));
  return CommitChange(std::move(key));
}

absl::StatusOr<NamedKeyPtr> Keyring::Import(std::string_view name,
                                            Purpose purpose, Bytes bytes,
                                            bool new_version) {
  SM4D_RETURN_IF_ERROR(CheckKeyBytes(purpose, bytes));
  const std::scoped_lock lock(change_mutex_);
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
  return CommitChange(std::move(key));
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
  const std::scoped_lock lock(change_mutex_);
  SM4D_ASSIGN_OR_RETURN(NamedKeyPtr found, snapshot()->Find(name));
  if (found->rotation_period == seconds) return found;
  if (found->purpose != Purpose::kAead) {
    return Error(Code::kFailedPrecondition,
                 "key {} has purpose {}, whose data does not say which version "
                 "is its own, so it rotates only by hand",
                 Quoted(name), NameOf(found->purpose));
  }
  NamedKey key = *found;
  key.rotation_period = seconds;
  key.schedule_set_at = std::max(options_.now(), key.schedule_set_at + 1);
  return CommitChange(std::move(key));
}

absl::StatusOr<NamedKeyPtr> Keyring::Apply(Transition transition,
                                           std::string_view name,
                                           uint32_t number) {
  const std::scoped_lock lock(change_mutex_);
  SM4D_ASSIGN_OR_RETURN(NamedKeyPtr found, snapshot()->Find(name));
  SM4D_ASSIGN_OR_RETURN(const KeyVersion* before, found->Version(number));
  SM4D_ASSIGN_OR_RETURN(const VersionState state,
                        StateAfter(transition, *found, *before));
  if (state == before->state) return found;
  NamedKey key = *found;
  KeyVersion& version = key.versions[number - 1];
  version.state = state;
  ++version.revision;
  version.destroy_at = state == VersionState::kDestroying
                           ? options_.now() + options_.destroy_wait.count()
                           : 0;
  return CommitChange(std::move(key));
}

absl::StatusOr<RootRotation> Keyring::RotateRoot() {
  const std::scoped_lock lock(change_mutex_);
  SM4D_ASSIGN_OR_RETURN(RootRotation rotation, master_->RotateRoot());
  ++changes_;
  return rotation;
}

absl::Status Keyring::RunSchedule(const Teller& tell) {
  const int64_t now = options_.now();
  if (now < next_due_) return absl::OkStatus();
  const std::scoped_lock lock(change_mutex_);
  const std::shared_ptr<const KeySnapshot> before = snapshot();
  std::vector<NamedKey> changed;
  std::vector<std::string> events;
  for (const auto& [name, found] : before->keys()) {
    if (now < NextDue(*found)) continue;
    NamedKey& key = changed.emplace_back(*found);
    const auto note = [&](std::string_view verb, const KeyVersion& version) {
      events.push_back(fmt::format("the schedule {} key {}: version {}, id {}",
                                   verb, key.name, version.number,
                                   Hex(version.id)));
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
  SM4D_RETURN_IF_ERROR(Commit(std::move(changed)));
  ++changes_;
  for (const std::string& event : events) {
    spdlog::info("{}", event);
    if (tell) tell(event);
  }
  return absl::OkStatus();
}

absl::Status Keyring::StoreUseCounts() {
  struct Used {
    const NamedKey* key;
    const KeyVersion* version;
    int64_t sum;
  };
  const std::scoped_lock lock(change_mutex_);
  const std::shared_ptr<const KeySnapshot> keys = snapshot();
  std::vector<Used> used;
  for (const auto& [name, key] : keys->keys()) {
    for (const KeyVersion& version : key->versions) {
      const KeyUse& use = *version.use;
      const int64_t sum = use.encryptions + use.decryptions;
      if (sum != use.stored_sum) {
        used.push_back({key.get(), &version, sum});
      }
    }
  }
  if (used.empty()) return absl::OkStatus();
  SM4D_RETURN_IF_ERROR(database_.Transact([&]() -> absl::Status {
    for (const Used& one : used) {
      SM4D_RETURN_IF_ERROR(table_.StoreUse(*one.key, *one.version));
    }
    return absl::OkStatus();
  }));
  for (const Used& one : used) one.version->use->stored_sum = one.sum;
  return absl::OkStatus();
}

absl::StatusOr<MergeReport> Keyring::Merge(const std::vector<NamedKey>& saved,
                                           bool dry_run) {
  const std::scoped_lock lock(change_mutex_);
  SM4D_ASSIGN_OR_RETURN(
      MergePlan plan,
      PlanMerge(*snapshot(), saved,
                options_.now() + options_.destroy_wait.count()));
  if (dry_run) return std::move(plan.report);
  SM4D_RETURN_IF_ERROR(Commit(std::move(plan.keys)));
  ++changes_;
  for (const auto& [here, there] : plan.uses) {
    Raise(here->encryptions, there->encryptions);
    Raise(here->decryptions, there->decryptions);
    here->last_used_at =
        std::max<int64_t>(here->last_used_at, there->last_used_at);
  }
  return std::move(plan.report);
}

absl::Status Keyring::MarkBackedUp(const VersionCounts& counts) {
  const std::scoped_lock lock(change_mutex_);
  std::vector<NamedKey> changed;
  for (const auto& [name, count] : counts) {
    SM4D_ASSIGN_OR_RETURN(const NamedKeyPtr found, snapshot()->Find(name));
    NamedKey& key = changed.emplace_back(*found);
    for (KeyVersion& version : std::span(key.versions).first(count)) {
      version.backup = BackupState::kDone;
    }
  }
  return Commit(std::move(changed));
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

absl::StatusOr<NamedKeyPtr> Keyring::CommitChange(NamedKey key) {
  const std::string name = key.name;
  std::vector<NamedKey> keys;
  keys.push_back(std::move(key));
  SM4D_RETURN_IF_ERROR(Commit(std::move(keys)));
  ++changes_;
  return snapshot()->Find(name);
}

absl::Status Keyring::Commit(std::vector<NamedKey> keys) {
  if (keys.empty()) return absl::OkStatus();
  const std::shared_ptr<const KeySnapshot> before = snapshot();
  SM4D_RETURN_IF_ERROR(database_.Transact([&]() -> absl::Status {
    for (const NamedKey& key : keys) {
      const auto found = before->keys().find(key.name);
      SM4D_RETURN_IF_ERROR(table_.Store(
          found == before->keys().end() ? nullptr : found->second.get(), key));
    }
    return absl::OkStatus();
  }));
  Publish(std::move(keys));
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
