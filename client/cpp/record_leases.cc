#include "client/cpp/record_leases.h"

#include <mutex>
#include <set>
#include <shared_mutex>
#include <system_error>
#include <thread>
#include <unordered_map>
#include <utility>

#include "client/cpp/chunk_pipeline.h"
#include "client/cpp/fork_safe_mutex.h"
#include "common/base/key_name.h"
#include "common/base/limits.h"

namespace sm4d {
namespace {

// For each direction. A subkey takes about 1 KiB, and a lease a page more.
constexpr size_t kMostSubkeys = 2 * DerivedKeys::kMostRecordKeys;
// So that a large batch does not keep a fork or a wipe waiting.
constexpr size_t kMostBytesALock = kMebibyte;

// What an item's subkey is kept under. Empty if only the daemon can answer,
// which is also how an item past the limits is refused.
std::string_view SubkeyName(const ValueToEncrypt& item) {
  const bool fits = item.plaintext.size() <= kMaxValueBytes &&
                    item.context.size() <= kMaxContextBytes;
  return fits ? item.key : "";
}

std::string_view SubkeyName(const RecordToDecrypt& item) {
  const bool fits = item.record.size() >= kRecordOverhead &&
                    item.record.size() <= kMaxValueBytes + kRecordOverhead &&
                    item.context.size() <= kMaxContextBytes;
  return fits && item.record[0] == kLeasedRecordType
             ? item.record.substr(0, sizeof(RecordHead))
             : "";
}

// Nothing if the key may no longer be used. Otherwise `output` is made ready.
std::optional<LeasedItem> UseSubkey(RecordKey& key, const ValueToEncrypt& item,
                                    RecordLeases::Results::value_type& output) {
  if (!key.TakeRecord()) return std::nullopt;
  output = std::string(item.plaintext.size() + kRecordOverhead, '\0');
  return LeasedItem{&key, AsBytes(item.plaintext), AsBytes(item.context),
                    AsMutableBytes(**output)};
}

std::optional<LeasedItem> UseSubkey(RecordKey& key, const RecordToDecrypt& item,
                                    RecordLeases::Results::value_type& output) {
  if (key.has_expired()) return std::nullopt;
  output = std::string(item.record.size() - kRecordOverhead, '\0');
  return LeasedItem{&key, AsBytes(item.record), AsBytes(item.context),
                    AsMutableBytes(**output)};
}

// The items that lack a subkey, by its name.
using Lacking = std::unordered_map<std::string_view, std::vector<size_t>>;

// Does those of the `wanted` items whose subkeys are held.
template <typename Item>
absl::Status RunHeld(std::span<const Item> items,
                     std::span<const size_t> wanted, const auto& subkeys,
                     RecordLeases::Results& results, Lacking& lacking) {
  while (!wanted.empty()) {
    std::vector<LeasedItem> ready;
    std::vector<size_t> places;
    const std::shared_lock lock(ForkSafeMutex::Get());
    for (size_t bytes = 0; bytes < kMostBytesALock && !wanted.empty();
         wanted = wanted.subspan(1)) {
      const size_t i = wanted.front();
      const std::string_view name = SubkeyName(items[i]);
      const auto held = subkeys.find(name);
      const auto item = held == subkeys.end()
                            ? std::nullopt
                            : UseSubkey(*held->second, items[i], results[i]);
      if (!item) {
        lacking[name].push_back(i);
        continue;
      }
      ready.push_back(*item);
      places.push_back(i);
      bytes += item->input.size() + item->context.size() + kRecordOverhead;
    }
    if (ready.empty()) continue;
    SM4D_ASSIGN_OR_RETURN(const sm4::Backend* backend, CheckedBackend());
    if constexpr (std::is_same_v<Item, ValueToEncrypt>) {
      if (!SealLeasedRecords(*backend, ready)) {
        return FileError("get", "random bytes");
      }
    } else {
      OpenLeasedRecords(*backend, ready);
      for (size_t n = 0; n < ready.size(); ++n) {
        if (ready[n].is_authentic) continue;
        results[places[n]] = absl::InvalidArgumentError(
            "the record does not open: the context is wrong, or the record was "
            "changed");
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

// Its callers hold ForkSafeMutex.
class RecordLeases::Sweeper {
 public:
  // Never destroyed, since its thread may outlive main.
  static Sweeper& Get() {
    static auto* const sweeper = new Sweeper;
    return *sweeper;
  }

  // False if no thread can be started, so that no subkey may be kept.
  [[nodiscard]] bool Watch(Subkeys& subkeys) {
    if (watched_.empty() && !Start()) return false;
    watched_.insert(&subkeys);
    return true;
  }

  void Forget(Subkeys& subkeys) {
    subkeys.clear();
    watched_.erase(&subkeys);
  }

 private:
  Sweeper() {
    // Its handler must come first.
    ForkSafeMutex::Get();
    pthread_atfork(nullptr, nullptr, [] { Get().ResumeInChild(); });
  }

  void ResumeInChild() {
    const std::scoped_lock lock(ForkSafeMutex::Get());
    is_running_ = false;
    if (watched_.empty() || Start()) return;
    while (!watched_.empty()) Forget(**watched_.begin());
  }

  bool Start() {
    try {
      if (!is_running_) std::thread(&Sweeper::Sweep, this).detach();
    } catch (const std::system_error&) {
      return false;
    }
    return is_running_ = true;
  }

  void Sweep() {
    while (true) {
      std::this_thread::sleep_for(DerivedKeys::kTimeToWipe / 2);
      const std::scoped_lock lock(ForkSafeMutex::Get());
      std::erase_if(watched_, [](Subkeys* subkeys) {
        std::erase_if(*subkeys, [](const auto& held) {
          return held.second->has_expired();
        });
        return subkeys->empty();
      });
      is_running_ = !watched_.empty();
      if (!is_running_) return;
    }
  }

  std::set<Subkeys*> watched_;
  bool is_running_ = false;
};

RecordLeases::RecordLeases(std::shared_ptr<DerivedKeys> keys)
    : keys_(std::move(keys)) {
  // It registers for forks, which it could not do safely under the mutex.
  Sweeper::Get();
}

RecordLeases::~RecordLeases() {
  const std::scoped_lock lock(ForkSafeMutex::Get());
  Sweeper::Get().Forget(sealing_);
  Sweeper::Get().Forget(opening_);
}

template <typename Item>
absl::StatusOr<RecordLeases::Results> RecordLeases::Run(
    std::span<const Item> items, Subkeys& subkeys, const auto& fetch) {
  Results results(items.size());
  std::vector<size_t> wanted;
  for (size_t i = 0; i < items.size() && !keys_->is_off(); ++i) {
    if (!SubkeyName(items[i]).empty()) wanted.push_back(i);
  }
  Lacking lacking;
  while (true) {
    SM4D_RETURN_IF_ERROR(RunHeld(items, wanted, subkeys, results, lacking));
    if (lacking.empty()) return results;

    std::vector<std::string_view> names;
    std::vector<std::vector<size_t>> users;
    while (!lacking.empty() && names.size() < DerivedKeys::kMostRecordKeys) {
      auto entry = lacking.extract(lacking.begin());
      if (std::is_same_v<Item, RecordToDecrypt> ||
          CheckKeyName(entry.key()).ok()) {
        names.push_back(entry.key());
        users.push_back(std::move(entry.mapped()));
      }
    }
    SM4D_ASSIGN_OR_RETURN(DerivedKeys::RecordKeys given, fetch(names));
    wanted.clear();
    std::unique_lock lock(ForkSafeMutex::Get(), std::defer_lock);
    for (size_t n = 0; n < names.size(); ++n) {
      if (!given[n].ok()) {
        for (const size_t i : users[n]) results[i] = given[n].status();
      } else if (*given[n] != nullptr) {
        if (!lock.owns_lock()) {
          lock.lock();
          if (subkeys.size() + names.size() > kMostSubkeys) subkeys.clear();
          if (!Sweeper::Get().Watch(subkeys)) {
            return absl::ResourceExhaustedError(
                "cannot start the thread that wipes leased keys");
          }
        }
        subkeys[std::string(names[n])] = *std::move(given[n]);
        wanted.insert(wanted.end(), users[n].begin(), users[n].end());
      }
    }
  }
}

absl::StatusOr<RecordLeases::Results> RecordLeases::Run(
    std::span<const ValueToEncrypt> items) {
  return Run(items, sealing_,
             [this](const auto& names) { return keys_->ForNewRecords(names); });
}

absl::StatusOr<RecordLeases::Results> RecordLeases::Run(
    std::span<const RecordToDecrypt> items) {
  return Run(items, opening_,
             [this](const auto& heads) { return keys_->ForRecords(heads); });
}

}  // namespace sm4d
