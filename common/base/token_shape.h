// A token: "sm4d_", an id of 16 hex digits, "_", and a secret of 64.

#ifndef COMMON_BASE_TOKEN_SHAPE_H_
#define COMMON_BASE_TOKEN_SHAPE_H_

#include <optional>
#include <string_view>

namespace sm4d {

inline constexpr std::string_view kTokenPrefix = "sm4d_";
inline constexpr size_t kTokenIdDigits = 16;
inline constexpr size_t kTokenSecretDigits = 64;
inline constexpr size_t kTokenSecretOffset =
    kTokenPrefix.size() + kTokenIdDigits + 1;
inline constexpr size_t kTokenBytes = kTokenSecretOffset + kTokenSecretDigits;

// Null unless `text` has the shape of a token.
inline std::optional<std::string_view> IdOfToken(std::string_view text) {
  if (text.size() != kTokenBytes || !text.starts_with(kTokenPrefix)) {
    return std::nullopt;
  }
  return text.substr(kTokenPrefix.size(), kTokenIdDigits);
}

}  // namespace sm4d

#endif  // COMMON_BASE_TOKEN_SHAPE_H_
