// Making and passing on errors. A message is one line that names the cause and,
// where there is one, the way out. It never holds a key or plaintext.

#ifndef COMMON_BASE_STATUS_H_
#define COMMON_BASE_STATUS_H_

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <fmt/format.h>

#include <string>
#include <string_view>
#include <utility>

namespace sm4d {

using Code = absl::StatusCode;

template <typename... Arguments>
absl::Status Error(Code code, fmt::format_string<Arguments...> format,
                   Arguments&&... arguments) {
  return {code, fmt::format(format, std::forward<Arguments>(arguments)...)};
}

// Marks a kResourceExhausted as one that passes: the same call may be made
// again.
absl::Status Overloaded(absl::Status status);
bool IsOverloaded(const absl::Status& status);

inline std::string MessageOf(const absl::Status& status) {
  return std::string(status.message());
}

// Reads: cannot `action` "`path`": the text of errno.
absl::Status FileError(std::string_view action, std::string_view path);

// A user's text in quotes, safe for one line of a terminal or a log: control
// characters and bytes that are not UTF-8 are escaped, a long text is cut, and
// what looks like a key in hex is left out.
std::string Quoted(std::string_view text);

}  // namespace sm4d

#define SM4D_RETURN_IF_ERROR(expression)                      \
  do {                                                        \
    if (absl::Status failure = (expression); !failure.ok()) { \
      return failure;                                         \
    }                                                         \
  } while (false)

#define SM4D_JOIN_NOW(a, b) a##b
#define SM4D_JOIN(a, b) SM4D_JOIN_NOW(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define SM4D_ASSIGN_OR_RETURN(target, expression)   \
  auto SM4D_JOIN(result_, __LINE__) = (expression); \
  if (!SM4D_JOIN(result_, __LINE__).ok()) {         \
    return SM4D_JOIN(result_, __LINE__).status();   \
  }                                                 \
  target = *std::move(SM4D_JOIN(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

#endif  // COMMON_BASE_STATUS_H_
