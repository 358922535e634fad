#ifndef COMMON_BASE_KEY_NAME_H_
#define COMMON_BASE_KEY_NAME_H_

#include <absl/strings/ascii.h>

#include <algorithm>
#include <string_view>

#include "common/base/limits.h"
#include "common/base/status.h"

namespace sm4d {

// A name that passes is safe as it stands in a log, a shell and a table.
inline absl::Status CheckKeyName(std::string_view name) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-' ||
           c == '/';
  };
  if (name.empty() || name.size() > kMaxKeyNameBytes ||
      !absl::ascii_isalnum(name[0]) || !std::ranges::all_of(name, allowed)) {
    return Error(Code::kInvalidArgument,
                 "{} is not a key name: use 1 to {} ASCII letters, digits and "
                 ". _ - /, starting with a letter or a digit",
                 Quoted(name), kMaxKeyNameBytes);
  }
  return absl::OkStatus();
}

}  // namespace sm4d

#endif  // COMMON_BASE_KEY_NAME_H_
