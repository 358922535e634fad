// What a key may be used for.

#ifndef COMMON_BASE_PURPOSE_H_
#define COMMON_BASE_PURPOSE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace sm4d {

// Numbered as in keys.proto.
enum class Purpose : uint8_t {
  kAead = 1,
  kCtr,
  kGcm,
  kXtsGb,
  kXtsIeee,
  kCbc,
  kEcb
};

// As the command line and the database spell them, in the same order.
inline constexpr std::array<std::string_view, 7> kPurposeNames = {
    "aead", "ctr", "gcm", "xts-gb", "xts-ieee", "cbc", "ecb"};

constexpr std::string_view NameOf(Purpose purpose) {
  return kPurposeNames[static_cast<size_t>(purpose) - 1];
}

constexpr std::optional<Purpose> PurposeNumbered(int number) {
  if (number < 1 || number > std::ssize(kPurposeNames)) return std::nullopt;
  return static_cast<Purpose>(number);
}

constexpr std::optional<Purpose> PurposeNamed(std::string_view name) {
  for (int i = 0; i < std::ssize(kPurposeNames); ++i) {
    if (kPurposeNames[i] == name) return PurposeNumbered(i + 1);
  }
  return std::nullopt;
}

constexpr bool IsXts(Purpose purpose) {
  return purpose == Purpose::kXtsGb || purpose == Purpose::kXtsIeee;
}

constexpr size_t KeyBytesFor(Purpose purpose) {
  return IsXts(purpose) ? 32 : 16;
}

}  // namespace sm4d

#endif  // COMMON_BASE_PURPOSE_H_
