// The state of a key's version.

#ifndef COMMON_BASE_VERSION_STATE_H_
#define COMMON_BASE_VERSION_STATE_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace sm4d {

// Numbered as in keys.proto. Each is further from use than the one before.
enum class VersionState : uint8_t {
  kEnabled = 1,
  kDisabled,
  kDestroying,
  kDestroyed
};

// As the database and backups spell them.
inline constexpr std::array<std::string_view, 4> kVersionStateNames = {
    "enabled", "disabled", "destroying", "destroyed"};

constexpr std::string_view NameOf(VersionState state) {
  return kVersionStateNames[static_cast<size_t>(state) - 1];
}

constexpr std::optional<VersionState> VersionStateNamed(std::string_view name) {
  const auto* found = std::ranges::find(kVersionStateNames, name);
  if (found == kVersionStateNames.end()) return std::nullopt;
  return static_cast<VersionState>(found - kVersionStateNames.begin() + 1);
}

}  // namespace sm4d

#endif  // COMMON_BASE_VERSION_STATE_H_
