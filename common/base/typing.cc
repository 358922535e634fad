#include "common/base/typing.h"

#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/err.h>

#include <algorithm>

#include "common/base/bytes.h"

namespace sm4d {
namespace {

constexpr std::string_view kSpaces[] = {" ",      "\t",     "\r",     "\n",
                                        "\u00a0", "\u200b", "\u3000", "\ufeff"};

// Of two that match at one place, the first counts.
constexpr std::pair<std::string_view, std::string_view> kMistypedMarks[] = {
    {"，", "a full-width comma (，)"},
    {"；", "a full-width semicolon (；)"},
    {"：", "a full-width colon (：)"},
    {"＝", "a full-width equals sign (＝)"},
    {"／", "a full-width slash (／)"},
    {"。", "a full-width stop (。)"},
    {"、", "a full-width comma (、)"},
    {"【", "full-width brackets (【】)"},
    {"\u3000", "a full-width space"},
    // U+FF00 to U+FF7F.
    {"\xef\xbc", "a full-width character"},
    {"\xef\xbd", "a full-width character"},
    {"“", "curly quotes (“”)"},
    {"”", "curly quotes (“”)"},
    {"‘", "curly quotes (‘’)"},
    {"’", "curly quotes (‘’)"},
    {"–", "a long dash (–)"},
    {"—", "a long dash (—)"},
    {"\u00a0", "a no-break space"},
    {"\u200b", "a zero-width space"}};

}  // namespace

std::string_view WithoutLeadingSpace(std::string_view text) {
  while (true) {
    const auto* space = std::ranges::find_if(
        kSpaces, [text](auto each) { return text.starts_with(each); });
    if (space == std::end(kSpaces)) return text;
    text.remove_prefix(space->size());
  }
}

std::string_view Trimmed(std::string_view text) {
  while (true) {
    const auto* space = std::ranges::find_if(
        kSpaces, [text](auto each) { return text.ends_with(each); });
    if (space == std::end(kSpaces)) return WithoutLeadingSpace(text);
    text.remove_suffix(space->size());
  }
}

std::string PunctuationHint(std::string_view text) {
  const auto* first = std::ranges::min_element(
      kMistypedMarks, {},
      [text](const auto& mark) { return text.find(mark.first); });
  if (text.find(first->first) == text.npos) return "";
  return fmt::format("; it has {}, where plain ASCII may be meant",
                     first->second);
}

std::string PathHint(std::string_view path) {
  if (path.find('\\') != path.npos) {
    return "; it has a backslash, and folders here are parted by /";
  }
  if (Trimmed(path) != path) return "; it starts or ends with white space";
  return PunctuationHint(path);
}

std::string RewritingHint(std::string_view start, std::string_view magic) {
  const size_t found = start.substr(0, 4).find(magic[0]);
  if (found == 0 || found == start.npos) return "";
  // What follows a byte-order mark, with or without a zero after each letter.
  std::string letters(start.substr(found, 2 * magic.size()));
  const bool is_wide = std::erase(letters, '\0') == magic.size();
  if (!letters.starts_with(magic) || AsBytes(start)[0] < 0xef) return "";
  return fmt::format(
      "; it was one, but was rewritten as {} text, as PowerShell 5 does with > "
      "and |, which damages it; write it again with -o",
      is_wide ? "UTF-16" : "UTF-8");
}

std::optional<std::string> FromHex(const std::string& digits) {
  std::string bytes(digits.size() / 2, '\0');
  size_t size = 0;
  if (OPENSSL_hexstr2buf_ex(AsMutableBytes(bytes).data(), bytes.size(), &size,
                            digits.c_str(), '\0') == 1 &&
      2 * size == digits.size()) {
    return bytes;
  }
  ERR_clear_error();
  return std::nullopt;
}

}  // namespace sm4d
