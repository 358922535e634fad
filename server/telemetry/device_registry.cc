#include "server/telemetry/device_registry.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <ctime>
#include <map>
#include <unordered_set>
#include <utility>

#include "common/base/big_endian.h"
#include "common/format/primitives.h"
#include "server/db/migrations.h"

namespace sm4d {
namespace {

using State = DeviceKeyState;

// An export is this byte, then for each key:
// device(4) || version(4) || kind(1) || state(1) || created_at(8) || key(16)
constexpr uint8_t kExportVersion = 1;
constexpr size_t kExportedKeyBytes = 34;

std::span<const Migration> DeviceMigrations() {
  static const std::vector<Migration> kMigrations = {{
      // `wrapped` is under the master key, and `kind` is that of its frames.
      R"(CREATE TABLE device_keys (
           device BIGINT NOT NULL,
           version BIGINT NOT NULL,
           key_id BIGINT NOT NULL UNIQUE,
           kind INTEGER NOT NULL,
           state INTEGER NOT NULL,
           wrapped BLOB NOT NULL,
           created_at BIGINT NOT NULL,
           PRIMARY KEY (device, version)))",
  }};
  return kMigrations;
}

std::span<const Migration> SharedDeviceMigrations() {
  static const std::vector<Migration> kMigrations = {{
      "ALTER TABLE device_keys ADD changed_in BIGINT NOT NULL",
      "CREATE INDEX device_keys_by_change ON device_keys (changed_in)",
  }};
  return kMigrations;
}

// Each statement for a server costs a round trip.
size_t RowsInStatement(const Database& database) {
  return database.is_shared() ? 500 : 1;
}

// Such as "$8, $9, $10", for the last `count` of `parameters`.
std::string Placeholders(const Database::Parameters& parameters, size_t count) {
  std::string text;
  for (size_t i = parameters.size() - count; i < parameters.size(); ++i) {
    text += fmt::format("{}${}", text.empty() ? "" : ", ", i + 1);
  }
  return text;
}

std::string DeviceKeyContext(const DeviceKeyFacts& key) {
  return fmt::format("sm4d device {} {} {}", key.device, NameOf(key.suite),
                     key.version);
}

absl::StatusOr<uint64_t> NumericIdOf(Bytes key) {
  SM4D_ASSIGN_OR_RETURN(const KeyId id, KeyIdOf(key));
  return LoadBigEndian<uint64_t>(id.data());
}

bool IsState(int64_t number) {
  return number >= 0 && number <= static_cast<int64_t>(State::kRevoked);
}

absl::Status NoSuchDevice(uint32_t device) {
  return Error(Code::kNotFound,
               "there is no device {}; see `sm4ctl device list`", device);
}

absl::Status CheckCount(size_t devices) {
  if (devices <= kMaxDevicesInCall) return absl::OkStatus();
  return Error(Code::kResourceExhausted,
               "there are {} devices and the limit is {} at a time; split them",
               devices, kMaxDevicesInCall);
}

KeysToTry ChooseKeysToTry(const DeviceKeys& keys) {
  KeysToTry chosen = {keys.back(), nullptr};
  for (const DeviceKey* key : std::span(keys).first(keys.size() - 1)) {
    if (key->state != State::kWithdrawn) chosen[1] = key;
  }
  return chosen;
}

}  // namespace

DeviceRegistry::DeviceRegistry(Ledger& ledger, KeyWrapper master,
                               std::function<void()> confirmed)
    : database_(ledger.database()),
      master_(std::move(master)),
      confirmed_(std::move(confirmed)),
      revision_(ledger, Part::kDevices,
                [this](int64_t since, SetDigest& digest) {
                  return Load(since, digest);
                }) {}

absl::StatusOr<std::unique_ptr<DeviceRegistry>> DeviceRegistry::Open(
    Ledger& ledger, KeyWrapper master, std::function<void()> confirmed) {
  Database& database = ledger.database();
  SM4D_RETURN_IF_ERROR(
      Migrate(database, "device_migrations", DeviceMigrations()));
  if (database.is_shared()) {
    SM4D_RETURN_IF_ERROR(Migrate(database, "shared_device_migrations",
                                 SharedDeviceMigrations()));
  }
  std::unique_ptr<DeviceRegistry> registry(
      new DeviceRegistry(ledger, std::move(master), std::move(confirmed)));
  SM4D_RETURN_IF_ERROR(registry->revision_.Refresh());
  return registry;
}

absl::StatusOr<Revision::Loaded> DeviceRegistry::Load(int64_t since,
                                                      SetDigest& digest) {
  Change all;
  std::deque<SecretBytes> unwrapped;
  const auto read = [&](const SqlRow& row) -> absl::Status {
    const DeviceKey* held = KeyWithId(row.Integer(2));
    if (held != nullptr && IsState(row.Integer(4))) {
      all.moved.emplace_back(held, static_cast<State>(row.Integer(4)));
      return absl::OkStatus();
    }
    const std::optional<Suite> suite = SuiteOfKind(row.Integer(3));
    NewKey& key = all.added.emplace_back();
    key.device = row.Integer(0);
    key.version = row.Integer(1);
    key.id = row.Integer(2);
    key.suite = suite.value_or(Suite::kGcm);
    key.created_at = row.Integer(6);
    absl::StatusOr<SecretBytes> bytes =
        master_.Unwrap(row.Blob(5), DeviceKeyContext(key));
    if (!suite || !IsState(row.Integer(4)) || !bytes.ok() ||
        bytes->size() != sm4::kKeyBytes ||
        NumericIdOf(*bytes) != absl::StatusOr<uint64_t>(key.id)) {
      return Error(Code::kDataLoss,
                   "the key of device {} in the key database is damaged; "
                   "restore the database from a backup",
                   key.device);
    }
    key.state = static_cast<State>(row.Integer(4));
    key.bytes = unwrapped.emplace_back(*std::move(bytes));
    return absl::OkStatus();
  };
  const std::string sql = fmt::format(
      "SELECT device, version, key_id, kind, state, wrapped, created_at "
      "FROM device_keys {} ORDER BY device, version",
      since < 0 ? "" : fmt::format("WHERE changed_in > {}", since));
  SM4D_RETURN_IF_ERROR(database_.Execute(sql, {}, read));
  Digest(all, digest);
  return Revision::Loaded{[this, all = std::move(all),
                           unwrapped = std::move(unwrapped)] { Show(all); }};
}

void DeviceRegistry::Digest(Change& change, SetDigest& digest) {
  const auto step = [&](void (SetDigest::*apply)(Fields), const auto& key,
                        State state) {
    (digest.*apply)({"device key", int64_t{key.device}, int64_t{key.version},
                     static_cast<int64_t>(key.id),
                     static_cast<int64_t>(key.suite),
                     static_cast<int64_t>(state), key.created_at});
  };
  for (const NewKey& key : change.added) step(&SetDigest::Add, key, key.state);
  std::unordered_map<const DeviceKey*, State> last;
  for (const auto& [key, state] : change.moved) last[key] = state;
  change.moved.assign(last.begin(), last.end());
  for (const auto& [key, state] : change.moved) {
    step(&SetDigest::Remove, *key, key->state);
    step(&SetDigest::Add, *key, state);
  }
}

absl::StatusOr<SecretBytes> DeviceRegistry::Add(
    std::span<const Enrolment> devices) {
  return Enrol(devices, /*rekeying=*/false);
}

absl::StatusOr<SecretBytes> DeviceRegistry::Rekey(
    std::span<const Enrolment> devices) {
  return Enrol(devices, /*rekeying=*/true);
}

absl::Status DeviceRegistry::CheckEnrolment(const Enrolment& enrolment,
                                            bool rekeying) const {
  const uint32_t device = enrolment.device;
  const bool exists = ToTry(device)[0] != nullptr;
  if (rekeying && !exists) return NoSuchDevice(device);
  if (!rekeying && exists) {
    return Error(Code::kAlreadyExists,
                 "device {0} already exists; pick another id, or give it a new "
                 "key with `sm4ctl device rekey {0}`",
                 device);
  }
  if (!rekeying && !enrolment.suite) {
    return Error(Code::kInvalidArgument, "device {} needs a suite, ccm or gcm",
                 device);
  }
  if (!enrolment.key.empty() && enrolment.key.size() != sm4::kKeyBytes) {
    return Error(Code::kInvalidArgument,
                 "the key of device {} has {} bytes, and {} are needed", device,
                 enrolment.key.size(), sm4::kKeyBytes);
  }
  return absl::OkStatus();
}

absl::StatusOr<SecretBytes> DeviceRegistry::Enrol(
    std::span<const Enrolment> devices, bool rekeying) {
  SM4D_RETURN_IF_ERROR(CheckCount(devices.size()));
  const size_t keyless = std::ranges::count_if(
      devices, [](const Enrolment& device) { return device.key.empty(); });
  SM4D_ASSIGN_OR_RETURN(SecretBytes random,
                        RandomKey(keyless * sm4::kKeyBytes));
  const auto plan = [&](Change& change) -> absl::Status {
    Bytes unused = random;
    std::unordered_set<uint32_t> named;
    for (const Enrolment& enrolment : devices) {
      SM4D_RETURN_IF_ERROR(CheckEnrolment(enrolment, rekeying));
      if (!named.insert(enrolment.device).second) {
        return Error(Code::kInvalidArgument, "device {} is given twice",
                     enrolment.device);
      }
      const DeviceKeys old = KeysOf(enrolment.device);
      NewKey& key = change.added.emplace_back();
      key.device = enrolment.device;
      key.version = old.empty() ? 1 : old.back()->version + 1;
      key.suite = enrolment.suite ? *enrolment.suite : old.back()->suite;
      key.created_at = std::time(nullptr);
      key.bytes = enrolment.key;
      if (key.bytes.empty()) {
        key.bytes = unused.first(sm4::kKeyBytes);
        unused = unused.subspan(sm4::kKeyBytes);
      }
      SM4D_ASSIGN_OR_RETURN(key.id, NumericIdOf(key.bytes));
      for (const DeviceKey* earlier : old) {
        if (earlier->state == State::kActive) key.state = State::kPending;
        if (earlier->state == State::kPending) {
          change.moved.emplace_back(earlier, State::kWithdrawn);
        }
      }
    }
    return absl::OkStatus();
  };
  SM4D_RETURN_IF_ERROR(Commit(plan));
  return random;
}

absl::Status DeviceRegistry::Revoke(std::span<const uint32_t> devices) {
  SM4D_RETURN_IF_ERROR(CheckCount(devices.size()));
  return Commit([&](Change& change) -> absl::Status {
    for (const uint32_t device : devices) {
      SM4D_ASSIGN_OR_RETURN(const DeviceKeys keys, Find(device));
      for (const DeviceKey* key : keys) {
        if (key->works()) change.moved.emplace_back(key, State::kRevoked);
      }
    }
    return absl::OkStatus();
  });
}

absl::Status DeviceRegistry::Confirm(std::span<const DeviceKey* const> keys) {
  const auto plan = [&](Change& change) {
    for (const DeviceKey* key : keys) {
      if (key->state != State::kPending) continue;
      change.moved.emplace_back(key, State::kActive);
      for (const DeviceKey* old : KeysOf(key->device)) {
        if (old->state == State::kActive) {
          change.moved.emplace_back(old, State::kReplaced);
        }
      }
    }
    return absl::OkStatus();
  };
  SM4D_RETURN_IF_ERROR(Commit(plan));
  if (confirmed_) confirmed_();
  return absl::OkStatus();
}

SecretBytes DeviceRegistry::Export() const {
  const std::scoped_lock lock(mutex_);
  SecretBytes out = {kExportVersion};
  out.reserve(1 + keys_.size() * kExportedKeyBytes);
  for (const uint32_t device : sorted_ids_) {
    for (const DeviceKey* key : devices_.at(device).keys) {
      AppendBigEndian(key->device, out);
      AppendBigEndian(key->version, out);
      out.push_back(static_cast<uint8_t>(key->suite));
      out.push_back(static_cast<uint8_t>(key->state.load()));
      AppendBigEndian<uint64_t>(key->created_at, out);
      out.insert(out.end(), key->key.bytes().begin(), key->key.bytes().end());
    }
  }
  return out;
}

absl::Status DeviceRegistry::Merge(Bytes exported,
                                   std::vector<std::string>* notes) {
  if (exported.empty() || exported[0] != kExportVersion) {
    return Error(Code::kFailedPrecondition,
                 "the backup's devices are from a newer sm4d; use that one");
  }
  exported = exported.subspan(1);
  std::vector<NewKey> theirs;
  for (; !exported.empty(); exported = exported.subspan(kExportedKeyBytes)) {
    if (exported.size() < kExportedKeyBytes || !SuiteOfKind(exported[8]) ||
        !IsState(exported[9])) {
      return Error(Code::kDataLoss,
                   "the backup's devices are damaged; use another backup");
    }
    NewKey& key = theirs.emplace_back();
    key.device = LoadBigEndian<uint32_t>(&exported[0]);
    key.version = LoadBigEndian<uint32_t>(&exported[4]);
    key.suite = static_cast<Suite>(exported[8]);
    key.state = static_cast<State>(exported[9]);
    key.created_at = LoadBigEndian<uint64_t>(&exported[10]);
    key.bytes = exported.subspan(18, sm4::kKeyBytes);
    SM4D_ASSIGN_OR_RETURN(key.id, NumericIdOf(key.bytes));
  }

  size_t added = 0;
  std::vector<uint32_t> differing;
  const auto plan = [&](Change& change) {
    differing.clear();
    for (auto first = theirs.begin(); first != theirs.end();) {
      const auto last = std::find_if(
          first, theirs.end(),
          [&](const NewKey& key) { return key.device != first->device; });
      const uint32_t device = first->device;
      if (!MergeDevice({first, last}, change)) differing.push_back(device);
      first = last;
    }
    added = change.added.size();
    return absl::OkStatus();
  };
  SM4D_RETURN_IF_ERROR(Commit(plan));
  if (notes != nullptr && added > 0) {
    notes->push_back(fmt::format("it adds {} device keys", added));
  }
  if (notes != nullptr && !differing.empty()) {
    notes->push_back(fmt::format(
        "{} devices, the first of them {}, were enrolled, rekeyed or revoked "
        "here apart from the backup, so its keys for them are left out",
        differing.size(), differing[0]));
  }
  return absl::OkStatus();
}

// The backup's keys work here only if it continues this device's history, and
// that history does not end in a revocation that the backup lacks. Returns
// whether all are held.
bool DeviceRegistry::MergeDevice(std::span<const NewKey> theirs,
                                 Change& change) const {
  const DeviceKeys ours = KeysOf(theirs[0].device);
  const bool continues =
      ours.size() <= theirs.size() &&
      std::ranges::equal(ours, theirs.first(ours.size()), {}, &DeviceKey::id,
                         &NewKey::id) &&
      (ours.empty() || ours.back()->works() ||
       theirs[ours.size() - 1].state == DeviceKeyState::kRevoked);
  bool all_held = true;
  for (const NewKey& key : theirs) {
    const DeviceKey* held = KeyWithId(key.id);
    if (held == nullptr) {
      all_held = continues;
      if (continues) change.added.push_back(key);
    } else if (held->device == key.device && held->state < key.state) {
      change.moved.emplace_back(held, key.state);
    }
  }
  return all_held;
}

absl::Status DeviceRegistry::CheckKeysAreNew(
    std::span<const NewKey> keys) const {
  if (keys_.size() + keys.size() > kMaxDeviceKeys) {
    return Error(Code::kResourceExhausted,
                 "this would pass the limit of {} device keys, old ones "
                 "included; enrol further devices with another daemon",
                 kMaxDeviceKeys);
  }
  std::unordered_map<uint64_t, uint32_t> holders;
  for (const NewKey& key : keys) {
    const DeviceKey* held = KeyWithId(key.id);
    const auto [holder, is_new] = holders.emplace(key.id, key.device);
    if (held != nullptr || !is_new) {
      return Error(Code::kAlreadyExists,
                   "the key given for device {} is or was that of device {}; "
                   "a key serves one device once, so use a new one",
                   key.device, held ? held->device : holder->second);
    }
  }
  return absl::OkStatus();
}

absl::Status DeviceRegistry::Commit(
    const std::function<absl::Status(Change&)>& plan) {
  Change change;
  const auto write = [&](int64_t revision, SetDigest& digest) -> absl::Status {
    change = {};
    SM4D_RETURN_IF_ERROR(plan(change));
    SM4D_RETURN_IF_ERROR(CheckKeysAreNew(change.added));
    Digest(change, digest);
    for (std::span<const NewKey> rest = change.added; !rest.empty();) {
      const size_t rows = std::min(rest.size(), RowsInStatement(database_));
      SM4D_RETURN_IF_ERROR(Insert(rest.first(rows), revision));
      rest = rest.subspan(rows);
    }
    return Move(change, revision);
  };
  return revision_.Change(write, [&] { Show(change); });
}

absl::Status DeviceRegistry::Insert(std::span<const NewKey> keys,
                                    int64_t revision) {
  std::vector<std::string> wrapped(keys.size());
  Database::Parameters parameters;
  std::string sql = "INSERT INTO device_keys VALUES ";
  for (size_t i = 0; i < keys.size(); ++i) {
    const NewKey& key = keys[i];
    SM4D_ASSIGN_OR_RETURN(wrapped[i],
                          master_.Wrap(key.bytes, DeviceKeyContext(key)));
    const size_t before = parameters.size();
    parameters.insert(
        parameters.end(),
        {int64_t{key.device}, int64_t{key.version},
         static_cast<int64_t>(key.id), static_cast<int64_t>(key.suite),
         static_cast<int64_t>(key.state), AsBytes(wrapped[i]), key.created_at});
    if (database_.is_shared()) parameters.emplace_back(revision);
    sql += fmt::format("{}({})", i == 0 ? "" : ", ",
                       Placeholders(parameters, parameters.size() - before));
  }
  return database_.Execute(sql, parameters);
}

absl::Status DeviceRegistry::Move(const Change& change, int64_t revision) {
  std::map<State, std::vector<int64_t>> ids;
  for (const auto& [key, state] : change.moved) {
    ids[state].push_back(static_cast<int64_t>(key->id));
  }
  const std::string mark =
      database_.is_shared() ? fmt::format(", changed_in = {}", revision) : "";
  for (const auto& [state, all] : ids) {
    for (std::span<const int64_t> rest = all; !rest.empty();) {
      const size_t rows = std::min(rest.size(), RowsInStatement(database_));
      Database::Parameters parameters = {static_cast<int64_t>(state)};
      for (const int64_t id : rest.first(rows)) parameters.emplace_back(id);
      SM4D_RETURN_IF_ERROR(database_.Execute(
          fmt::format(
              "UPDATE device_keys SET state = $1{} WHERE key_id IN ({})", mark,
              Placeholders(parameters, rows)),
          parameters));
      rest = rest.subspan(rows);
    }
  }
  return absl::OkStatus();
}

void DeviceRegistry::Show(const Change& change) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, state] : change.moved) {
    keys_by_id_.at(key->id)->state = state;
  }
  const auto known = std::ssize(sorted_ids_);
  for (const NewKey& added : change.added) {
    DeviceKey& key =
        keys_.emplace_back(added, added.id, added.bytes, added.state);
    keys_by_id_[key.id] = &key;
    Device& device = devices_[key.device];
    if (device.keys.empty()) sorted_ids_.push_back(key.device);
    device.keys.push_back(&key);
    device.to_try = ChooseKeysToTry(device.keys);
  }
  std::sort(sorted_ids_.begin() + known, sorted_ids_.end());
  std::ranges::inplace_merge(sorted_ids_, sorted_ids_.begin() + known);
}

KeysToTry DeviceRegistry::ToTry(uint32_t device) const {
  const std::scoped_lock lock(mutex_);
  const auto found = devices_.find(device);
  return found == devices_.end() ? KeysToTry{} : found->second.to_try;
}

const DeviceKey* DeviceRegistry::KeyWithId(uint64_t id) const {
  const std::scoped_lock lock(mutex_);
  const auto found = keys_by_id_.find(id);
  return found == keys_by_id_.end() ? nullptr : found->second;
}

DeviceKeys DeviceRegistry::KeysOf(uint32_t device) const {
  const std::scoped_lock lock(mutex_);
  const auto found = devices_.find(device);
  return found == devices_.end() ? DeviceKeys() : found->second.keys;
}

absl::StatusOr<DeviceKeys> DeviceRegistry::Find(uint32_t device) const {
  DeviceKeys keys = KeysOf(device);
  if (keys.empty()) return NoSuchDevice(device);
  return keys;
}

std::vector<DeviceKeys> DeviceRegistry::List(uint32_t first,
                                             size_t limit) const {
  const std::scoped_lock lock(mutex_);
  std::vector<DeviceKeys> page;
  for (auto id = std::ranges::lower_bound(sorted_ids_, first);
       id != sorted_ids_.end() && page.size() < limit; ++id) {
    page.push_back(devices_.at(*id).keys);
  }
  return page;
}

size_t DeviceRegistry::size() const {
  const std::scoped_lock lock(mutex_);
  return devices_.size();
}

}  // namespace sm4d
