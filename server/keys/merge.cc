#include "server/keys/merge.h"

#include <algorithm>
#include <map>

#include "common/base/limits.h"
#include "server/keys/key_table.h"

namespace sm4d {
namespace {

constexpr size_t kMaxNotes = 1000;

std::string Label(std::string_view name, uint32_t number) {
  return fmt::format("version {} of key {}", number, Quoted(name));
}

class Merger {
 public:
  Merger(const KeySnapshot& local, int64_t earliest_destruction)
      : local_(local), earliest_destruction_(earliest_destruction) {}

  absl::StatusOr<MergePlan> Plan(const std::vector<NamedKey>& saved) {
    for (const auto& [name, key] : local_.keys()) {
      for (const KeyVersion& version : key->versions) {
        SM4D_RETURN_IF_ERROR(Index(*key, version));
      }
    }
    for (const NamedKey& key : saved) SM4D_RETURN_IF_ERROR(MergeKey(key));
    for (auto& [name, key] : touched_) {
      if (key.versions.empty()) continue;
      if (!local_.keys().contains(name)) ++plan_.report.added_keys;
      plan_.keys.push_back(std::move(key));
    }
    return std::move(plan_);
  }

 private:
  struct Place {
    std::string name;
    uint32_t number;
  };

  absl::Status Index(const NamedKey& key, const KeyVersion& version) {
    const Place place = {key.name, version.number};
    places_.emplace(std::pair(version.id, key.purpose), place);
    SM4D_ASSIGN_OR_RETURN(const auto claims, ClaimsOf(key.purpose, version));
    for (const Claim& claim : claims) claims_.emplace(claim, place);
    return absl::OkStatus();
  }

  // Where the keyring has these bytes for this purpose, or null.
  const Place* PlaceOf(Purpose purpose, const KeyVersion& version) const {
    const auto found = places_.find({version.id, purpose});
    return found == places_.end() ? nullptr : &found->second;
  }

  // The plan's copy of a key, or null if there is no such key.
  NamedKey* Touch(const std::string& name) {
    if (const auto found = touched_.find(name); found != touched_.end()) {
      return &found->second;
    }
    const auto found = local_.keys().find(name);
    if (found == local_.keys().end()) return nullptr;
    return &touched_.emplace(name, *found->second).first->second;
  }

  // The key that is to take the versions of `saved`.
  NamedKey& TargetOf(const NamedKey& saved) {
    if (const Place* first = PlaceOf(saved.purpose, saved.versions[0])) {
      return *Touch(first->name);
    }
    // Raw data is tied to its version's number, so an unrelated raw key stays
    // apart, where it can keep its numbers.
    const bool names_version = TraitsOf(saved.purpose).names_version;
    std::string name = saved.name;
    for (int tries = 0; NamedKey* taken = Touch(name); ++tries) {
      if (names_version && taken->purpose == saved.purpose) return *taken;
      const std::string suffix =
          ".restored" + (tries == 0 ? "" : fmt::format("-{}", tries + 1));
      name = saved.name.substr(0, kMaxKeyNameBytes - suffix.size()) + suffix;
    }
    return touched_.emplace(name, NamedKey{name, saved.purpose}).first->second;
  }

  absl::Status MergeKey(const NamedKey& saved) {
    NamedKey& target = TargetOf(saved);
    if (target.name != saved.name) {
      plan_.report.Note(fmt::format(
          "the backup's key {} is key {} here; check the grants on both names",
          Quoted(saved.name), Quoted(target.name)));
    }
    if (saved.schedule_set_at > target.schedule_set_at) {
      target.rotation_period = saved.rotation_period;
      target.schedule_set_at = saved.schedule_set_at;
    }
    target.allow_encrypt |= saved.allow_encrypt;
    // Those that can keep their numbers go first.
    std::vector<const KeyVersion*> displaced;
    for (const KeyVersion& version : saved.versions) {
      if (const Place* place = PlaceOf(saved.purpose, version)) {
        Reconcile(*Touch(place->name), place->number, version);
      } else if (version.number == target.versions.size() + 1) {
        SM4D_RETURN_IF_ERROR(Append(saved, version, target));
      } else {
        displaced.push_back(&version);
      }
    }
    for (const KeyVersion* version : displaced) {
      SM4D_RETURN_IF_ERROR(Append(saved, *version, target));
    }
    return absl::OkStatus();
  }

  absl::Status Append(const NamedKey& saved, KeyVersion version,
                      NamedKey& target) {
    const std::string label = Label(saved.name, version.number);
    SM4D_ASSIGN_OR_RETURN(const auto claims, ClaimsOf(saved.purpose, version));
    for (const Claim& claim : claims) {
      const auto held = claims_.find(claim);
      if (held == claims_.end()) continue;
      plan_.report.Note(fmt::format(
          "the backup's {} was NOT restored, since {} has its bytes for "
          "another use; restore it on another daemon",
          label, Label(held->second.name, held->second.number)));
      return absl::OkStatus();
    }
    if (target.versions.size() >= kMaxKeyVersions) {
      return Error(Code::kResourceExhausted,
                   "key {} would pass the limit of {} versions; restore this "
                   "backup on another daemon",
                   Quoted(target.name), kMaxKeyVersions);
    }
    if (const uint32_t number = target.versions.size() + 1;
        number != version.number) {
      plan_.report.Note(fmt::format(
          "the backup's {} is version {} here, since the histories differ; {}",
          label, number,
          TraitsOf(saved.purpose).names_version
              ? "it only decrypts"
              : "calls must use that number"));
      version.renumbered_from = std::exchange(version.number, number);
    }
    if (version.state == VersionState::kDestroying) {
      AwaitDestruction(target, version, version.destroy_at);
    }
    version.backup = BackupState::kDone;
    const auto counts = std::exchange(version.use, std::make_shared<KeyUse>());
    plan_.uses.emplace_back(version.use, counts);
    SM4D_RETURN_IF_ERROR(Index(target, version));
    if (version.renumbered_from == 0) target.period_start = 0;
    target.versions.push_back(std::move(version));
    ++plan_.report.added_versions;
    return absl::OkStatus();
  }

  // A state only ever moves away from use, and never undoes a later decision.
  void Reconcile(NamedKey& key, uint32_t number, const KeyVersion& saved) {
    KeyVersion& version = key.versions[number - 1];
    plan_.uses.emplace_back(version.use, saved.use);
    if (saved.material) version.backup = BackupState::kDone;

    const bool is_later = saved.revision >= version.revision ||
                          saved.state == VersionState::kDestroyed;
    version.revision = std::max(version.revision, saved.revision);
    const VersionState wanted =
        std::min(saved.state, VersionState::kDestroying);
    if (saved.state < version.state) {
      plan_.report.Note(fmt::format(
          "{} stays {}, though it is {} in the backup", Label(key.name, number),
          NameOf(version.state), NameOf(saved.state)));
    } else if (is_later && wanted > version.state) {
      version.state = wanted;
      if (wanted == VersionState::kDestroying) {
        AwaitDestruction(key, version, saved.destroy_at);
      } else {
        plan_.report.Note(Label(key.name, number) +
                          " is disabled, as it is in the backup");
      }
    }
  }

  // A restore erases nothing itself: the waiting period starts again.
  void AwaitDestruction(const NamedKey& key, KeyVersion& version, int64_t at) {
    version.destroy_at = std::max(at, earliest_destruction_);
    plan_.report.Note(fmt::format(
        "{} will be destroyed at {}, following the backup; `sm4ctl key "
        "cancel-destroy` stops that",
        Label(key.name, version.number), UtcText(version.destroy_at)));
  }

  const KeySnapshot& local_;
  const int64_t earliest_destruction_;
  std::map<std::pair<KeyId, Purpose>, Place> places_;
  std::map<Claim, Place> claims_;
  std::map<std::string, NamedKey> touched_;
  MergePlan plan_;
};

}  // namespace

void MergeReport::Note(std::string note) {
  if (notes.size() >= kMaxNotes) return;
  notes.push_back(notes.size() + 1 < kMaxNotes
                      ? std::move(note)
                      : "further notes are left out; see `sm4ctl key show`");
}

absl::StatusOr<MergePlan> PlanMerge(const KeySnapshot& local,
                                    const std::vector<NamedKey>& saved,
                                    int64_t earliest_destruction) {
  return Merger(local, earliest_destruction).Plan(saved);
}

}  // namespace sm4d
