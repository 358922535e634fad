// What typing, pasting and shells do to text.

#ifndef COMMON_BASE_TYPING_H_
#define COMMON_BASE_TYPING_H_

#include <optional>
#include <string>
#include <string_view>

namespace sm4d {

// Without the white space at its start, or at both ends. That includes the
// no-break, zero-width and full-width spaces of pasted text.
std::string_view WithoutLeadingSpace(std::string_view text);
std::string_view Trimmed(std::string_view text);

// Each gives a clause for the end of a message, from its "; " on, or else
// nothing. None repeats `text`.

// Names the first curly quote or full-width mark in text that was refused.
std::string PunctuationHint(std::string_view text);
// The same, and backslashes and spaces, for a path that was not found.
std::string PathHint(std::string_view path);
// For a file that should start with `magic`, and does so as text.
std::string RewritingHint(std::string_view start, std::string_view magic);

// Pairs of hex digits and nothing else. This is not constant-time: for keys,
// see text/key_file.h.
std::optional<std::string> FromHex(const std::string& digits);

}  // namespace sm4d

#endif  // COMMON_BASE_TYPING_H_
