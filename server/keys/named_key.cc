#include "server/keys/named_key.h"

#include <algorithm>
#include <ctime>

#include "common/base/limits.h"

namespace sm4d {

const KeyVersion* NamedKey::Current() const {
  const auto found = std::find_if(
      versions.rbegin(), versions.rend(), [](const KeyVersion& version) {
        return version.renumbered_from == 0 && !version.is_held_back();
      });
  return found == versions.rend() ? nullptr : &*found;
}

const KeyVersion* NamedKey::Newest() const {
  const auto found = std::find_if(
      versions.rbegin(), versions.rend(),
      [](const KeyVersion& version) { return version.renumbered_from == 0; });
  return found == versions.rend() ? nullptr : &*found;
}

const KeyVersion* NamedKey::Only() const {
  const auto first = std::ranges::find_if(versions, &KeyVersion::exists);
  if (first == versions.end()) return &versions.back();
  return std::ranges::any_of(first + 1, versions.end(), &KeyVersion::exists)
             ? nullptr
             : &*first;
}

std::optional<int64_t> NamedKey::NextRotation() const {
  if (rotation_period == 0 || versions.size() >= kMaxKeyVersions) {
    return std::nullopt;
  }
  const KeyVersion* newest = Newest();
  if (newest == nullptr || newest->state != VersionState::kEnabled ||
      newest->is_held_back()) {
    return std::nullopt;
  }
  return (period_start != 0 ? period_start : newest->created_at) +
         rotation_period;
}

absl::StatusOr<const KeyVersion*> NamedKey::Version(uint32_t number) const {
  if (number == 0 || number > versions.size()) {
    return Error(Code::kNotFound, "key {} has no version {}; its newest is {}",
                 Quoted(name), number, versions.size());
  }
  return &versions[number - 1];
}

absl::Status NotEnabled(const NamedKey& key, const KeyVersion& version) {
  const std::string which =
      fmt::format("version {} of key {}", version.number, Quoted(key.name));
  if (version.state == VersionState::kDestroyed) {
    return Error(Code::kFailedPrecondition,
                 "{} was destroyed at {}, which cannot be undone", which,
                 UtcText(version.destroy_at));
  }
  if (version.state == VersionState::kDestroying) {
    return Error(Code::kFailedPrecondition,
                 "{} is disabled, and will be destroyed at {}; `sm4ctl key "
                 "cancel-destroy {} --version {}` stops that",
                 which, UtcText(version.destroy_at), key.name, version.number);
  }
  return Error(
      Code::kFailedPrecondition,
      "{} is disabled; `sm4ctl key enable {} --version {}` undoes that", which,
      key.name, version.number);
}

std::string UtcText(int64_t unix_seconds) {
  const std::time_t time = unix_seconds;
  std::tm parts = {};
  gmtime_r(&time, &parts);
  std::array<char, 64> text = {};
  return {text.data(),
          std::strftime(text.data(), text.size(), "%FT%TZ", &parts)};
}

}  // namespace sm4d
