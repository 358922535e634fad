#include "server/auth/token.h"

#include <algorithm>
#include <ctime>

#include "server/format/primitives.h"

namespace sm4d {
namespace {

constexpr std::string_view kPrefix = "sm4d_";
constexpr size_t kIdDigits = 16;
constexpr size_t kSecretDigits = 64;
constexpr size_t kSecretOffset = kPrefix.size() + kIdDigits + 1;

}  // namespace

absl::StatusOr<NewToken> MakeToken(std::string caller, int64_t lifetime) {
  SM4D_ASSIGN_OR_RETURN(const SecretBytes id, RandomKey(kIdDigits / 2));
  SM4D_ASSIGN_OR_RETURN(const SecretBytes secret, RandomKey(kSecretDigits / 2));
  SecretBytes text(kSecretOffset + kSecretDigits, '_');
  std::ranges::copy(kPrefix, text.begin());
  WriteHex(id, &text[kPrefix.size()]);
  WriteHex(secret, &text[kSecretOffset]);
  SM4D_ASSIGN_OR_RETURN(const auto hash, Sm3({text}));
  const int64_t now = std::time(nullptr);
  return NewToken{std::move(text),
                  {.id = Hex(id),
                   .hash = Hex(hash),
                   .caller = std::move(caller),
                   .created_at = now,
                   .expires_at = now + lifetime}};
}

std::optional<std::string_view> IdOfToken(std::string_view text) {
  if (text.size() != kSecretOffset + kSecretDigits ||
      !text.starts_with(kPrefix)) {
    return std::nullopt;
  }
  return text.substr(kPrefix.size(), kIdDigits);
}

bool HoldsToken(std::string_view text) {
  const size_t at = text.find(kPrefix);
  return at != std::string_view::npos &&
         IdOfToken(text.substr(at, kSecretOffset + kSecretDigits)).has_value();
}

bool IsTokenOf(std::string_view text, const TokenRecord& record) {
  const auto hash = Sm3({AsBytes(text)});
  return hash.ok() &&
         EqualInConstantTime(AsBytes(Hex(*hash)), AsBytes(record.hash));
}

}  // namespace sm4d
