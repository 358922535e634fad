// The enrolled devices and their keys, which lie wrapped in the key database.

#ifndef SERVER_TELEMETRY_DEVICE_REGISTRY_H_
#define SERVER_TELEMETRY_DEVICE_REGISTRY_H_

#include <array>
#include <atomic>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "common/format/frame.h"
#include "common/format/key_wrap.h"
#include "common/format/locked_memory.h"
#include "server/db/revision.h"

namespace sm4d {

inline constexpr size_t kMaxDevicesInCall = 200'000;
// All of them must fit one backup.
inline constexpr size_t kMaxDeviceKeys = 1'000'000;

// A key only ever moves down this list. The values are stored.
enum class DeviceKeyState : uint8_t {
  // Given by a rekey, and not yet heard.
  kPending,
  kActive,
  // Was still pending at the next rekey.
  kWithdrawn,
  kReplaced,
  kRevoked,
};

struct DeviceKeyFacts {
  uint32_t device = 0;
  uint32_t version = 0;
  Suite suite = Suite::kGcm;
  // In Unix seconds.
  int64_t created_at = 0;
};

// Lasts as long as the registry, since stored frames are read with old keys.
struct DeviceKey : DeviceKeyFacts {
  DeviceKey(const DeviceKeyFacts& facts, uint64_t key_id, Bytes bytes,
            DeviceKeyState first_state)
      : DeviceKeyFacts(facts),
        id(key_id),
        key(bytes.first<sm4::kKeyBytes>()),
        state(first_state) {}

  bool works() const { return state <= DeviceKeyState::kActive; }

  // The KeyId, as a big-endian number.
  const uint64_t id;
  const sm4::Key key;
  std::atomic<DeviceKeyState> state;
};

// Oldest first, and never empty.
using DeviceKeys = std::vector<const DeviceKey*>;

// What to try a device's frames with: its newest key, or null if it is unknown;
// and the key that the newest replaces or replaced, or null.
using KeysToTry = std::array<const DeviceKey*, 2>;

struct Enrolment {
  uint32_t device = 0;
  // A rekey may leave it out.
  std::optional<Suite> suite;
  // Empty for a random one.
  Bytes key;
};

// Thread-safe. A change is all or nothing, blocks until it is durable, and only
// then shows.
class DeviceRegistry {
 public:
  // Unwraps every key, and fails if one is damaged. Calls `confirmed` after
  // each change that Confirm makes, which no caller asked for.
  static absl::StatusOr<std::unique_ptr<DeviceRegistry>> Open(
      Ledger& ledger, KeyWrapper master, std::function<void()> confirmed);

  // Both return the random keys that they chose, joined.
  absl::StatusOr<SecretBytes> Add(std::span<const Enrolment> devices);
  absl::StatusOr<SecretBytes> Rekey(std::span<const Enrolment> devices);
  absl::Status Revoke(std::span<const uint32_t> devices);
  // These pending keys have been heard, so each replaces its device's last.
  absl::Status Confirm(std::span<const DeviceKey* const> keys);

  // Every key, unwrapped, for a backup.
  SecretBytes Export() const;
  // Adds what is missing here and ends what had ended there. It brings back no
  // key and no device.
  absl::Status Merge(Bytes exported, std::vector<std::string>* notes = nullptr);

  KeysToTry ToTry(uint32_t device) const;
  // Null if there is none.
  const DeviceKey* KeyWithId(uint64_t id) const;
  absl::StatusOr<DeviceKeys> Find(uint32_t device) const;
  // In order of id.
  std::vector<DeviceKeys> List(uint32_t first, size_t limit) const;
  size_t size() const;
  Revision& revision() { return revision_; }

 private:
  struct Device {
    KeysToTry to_try = {};
    DeviceKeys keys;
  };

  struct NewKey : DeviceKeyFacts {
    DeviceKeyState state = DeviceKeyState::kActive;
    Bytes bytes;
    uint64_t id = 0;
  };

  struct Change {
    // A device's in order of version.
    std::vector<NewKey> added;
    std::vector<std::pair<const DeviceKey*, DeviceKeyState>> moved;
  };

  DeviceRegistry(Ledger& ledger, KeyWrapper master,
                 std::function<void()> confirmed);

  absl::StatusOr<Revision::Loaded> Load(int64_t since, SetDigest& digest);
  // Leaves one move for each key, the last, and takes the change into `digest`.
  static void Digest(Change& change, SetDigest& digest);
  absl::StatusOr<SecretBytes> Enrol(std::span<const Enrolment> devices,
                                    bool rekeying);
  absl::Status CheckEnrolment(const Enrolment& enrolment, bool rekeying) const;
  absl::Status CheckKeysAreNew(std::span<const NewKey> keys) const;
  bool MergeDevice(std::span<const NewKey> theirs, Change& change) const;
  // Commits what `plan` puts in an empty change. It may run again.
  absl::Status Commit(const std::function<absl::Status(Change&)>& plan);
  absl::Status Insert(std::span<const NewKey> keys, int64_t revision);
  absl::Status Move(const Change& change, int64_t revision);
  void Show(const Change& change);
  DeviceKeys KeysOf(uint32_t device) const;

  Database& database_;
  const KeyWrapper master_;
  const std::function<void()> confirmed_;
  Revision revision_;

  mutable std::mutex mutex_;
  std::deque<DeviceKey, LockedAllocator<DeviceKey>> keys_;
  std::unordered_map<uint64_t, DeviceKey*> keys_by_id_;
  std::unordered_map<uint32_t, Device> devices_;
  std::vector<uint32_t> sorted_ids_;
};

}  // namespace sm4d

#endif  // SERVER_TELEMETRY_DEVICE_REGISTRY_H_
