#include "server/gate/token.h"

#include <algorithm>
#include <ctime>

#include "common/format/primitives.h"

namespace sm4d {

absl::StatusOr<NewToken> MakeToken(std::string caller, int64_t lifetime) {
  SM4D_ASSIGN_OR_RETURN(const SecretBytes id, RandomKey(kTokenIdDigits / 2));
  SM4D_ASSIGN_OR_RETURN(const SecretBytes secret,
                        RandomKey(kTokenSecretDigits / 2));
  SecretBytes text(kTokenBytes, '_');
  std::ranges::copy(kTokenPrefix, text.begin());
  WriteHex(id, &text[kTokenPrefix.size()]);
  WriteHex(secret, &text[kTokenSecretOffset]);
  SM4D_ASSIGN_OR_RETURN(const auto hash, Sm3({text}));
  const int64_t now = std::time(nullptr);
  return NewToken{std::move(text),
                  {.id = Hex(id),
                   .hash = Hex(hash),
                   .caller = std::move(caller),
                   .created_at = now,
                   .expires_at = now + lifetime}};
}

bool HoldsToken(std::string_view text) {
  const size_t at = text.find(kTokenPrefix);
  return at != std::string_view::npos &&
         IdOfToken(text.substr(at, kTokenBytes)).has_value();
}

bool IsTokenOf(std::string_view text, const TokenRecord& record) {
  const auto hash = Sm3({AsBytes(text)});
  return hash.ok() &&
         EqualInConstantTime(AsBytes(Hex(*hash)), AsBytes(record.hash));
}

}  // namespace sm4d
