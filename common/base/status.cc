#include "common/base/status.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "common/base/token_shape.h"
#include "common/base/typing.h"

namespace sm4d {
namespace {

constexpr char kOverloaded[] = "sm4d/overloaded";

}  // namespace

absl::Status Overloaded(absl::Status status) {
  status.SetPayload(kOverloaded, absl::Cord());
  return status;
}

bool IsOverloaded(const absl::Status& status) {
  return status.GetPayload(kOverloaded).has_value();
}

absl::Status FileError(std::string_view action, std::string_view path) {
  const int error = errno;
  return Error(absl::ErrnoToStatusCode(error), "cannot {} {}: {}{}", action,
               Quoted(path), std::generic_category().message(error),
               error == ENOENT ? PathHint(path) : "");
}

namespace {

bool MayHoldToken(std::string_view text) {
  // Past the id, and well into the secret.
  const size_t at = text.find(kTokenPrefix);
  return at != std::string_view::npos &&
         text.size() >= at + kTokenSecretOffset + 16 &&
         std::ranges::all_of(text.substr(at + kTokenSecretOffset, 16),
                             absl::ascii_isxdigit);
}

}  // namespace

std::string Quoted(std::string_view text) {
  if ((text.size() == 32 || text.size() == 64) &&
      std::ranges::all_of(text, absl::ascii_isxdigit)) {
    return "(hex digits, hidden since they may be a key; a name goes here)";
  }
  if (MayHoldToken(text)) return "(hidden, since it may be a token)";
  constexpr size_t kLongest = 300;
  return fmt::format("{:?}{}", text.substr(0, kLongest),
                     text.size() > kLongest ? "..." : "");
}

}  // namespace sm4d
