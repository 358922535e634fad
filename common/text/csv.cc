#include "common/text/csv.h"

#include <absl/strings/str_replace.h>

#include <algorithm>

#include "common/base/typing.h"

namespace sm4d {
namespace {

bool EndsCell(char c, char separator) {
  return c == separator || c == '\n' || c == '\r';
}

// Each of these two gives a place in `text`, or its size.
size_t CellEnd(std::string_view text, size_t at, char separator) {
  while (at < text.size() && !EndsCell(text[at], separator)) ++at;
  return at;
}

size_t PastSpaces(std::string_view text, size_t at) {
  return std::min(text.find_first_not_of(' ', at), text.size());
}

size_t ClosingQuote(std::string_view text, size_t opening) {
  size_t at = text.find('"', opening + 1);
  while (at != text.npos && text.substr(at).starts_with("\"\"")) {
    at = text.find('"', at + 2);
  }
  return at;
}

CsvCell WithoutFormula(CsvCell cell) {
  const std::string_view start = cell.quotes == 0 ? "=\"" : "=\"\"";
  const std::string_view end = start.substr(1);
  if (!cell.raw.starts_with(start)) return cell;
  const std::string_view rest = cell.raw.substr(start.size());
  if (!rest.ends_with(end)) return cell;
  return {rest.substr(0, rest.size() - end.size()), cell.quotes + 1};
}

absl::Status RowTooLong() {
  return absl::InvalidArgumentError("the row is longer than 1 MiB");
}

}  // namespace

absl::StatusOr<std::string_view> PeekRow(TextReader& reader) {
  constexpr std::string_view kMark = "\ufeff";
  while (true) {
    SM4D_ASSIGN_OR_RETURN(std::string_view text, reader.Peek(kMaxRowBytes + 2));
    text = text.substr(0, kMaxRowBytes + 2);
    const size_t blank = text.size() - WithoutLeadingSpace(text).size();
    // A row keeps the white space that it starts with.
    size_t size = text.substr(0, blank).find_last_of("\r\n") + 1;
    while (text.substr(size).starts_with(kMark)) size += kMark.size();
    if (size == 0) {
      return blank == text.size() && blank <= kMaxRowBytes ? "" : text;
    }
    reader.Skip(size);
  }
}

absl::StatusOr<std::string_view> FirstLine(std::string_view text) {
  const size_t size = CellEnd(text, 0, CsvDialect::kNoSeparator);
  if (size > kMaxRowBytes) return RowTooLong();
  return text.substr(0, size);
}

std::string CsvCell::Text() const {
  std::string text(raw);
  for (int i = 0; i < quotes; ++i) absl::StrReplaceAll({{"\"\"", "\""}}, &text);
  return text;
}

absl::StatusOr<size_t> SplitRow(std::string_view text, CsvDialect dialect,
                                std::vector<CsvCell>& cells) {
  cells.clear();
  for (size_t at = 0;; ++at) {
    const size_t first = PastSpaces(text, at);
    CsvCell cell;
    if (text.substr(first).starts_with('"')) {
      const size_t last = ClosingQuote(text, first);
      if (last == text.npos) {
        return absl::InvalidArgumentError(
            "a quote is never closed, or not within 1 MiB");
      }
      cell = {text.substr(first + 1, last - first - 1), 1};
      at = PastSpaces(text, last + 1);
    } else {
      const size_t start = dialect.is_spaced && at > 0 ? first : at;
      at = CellEnd(text, start, dialect.separator);
      cell = {text.substr(start, at - start)};
    }
    cells.push_back(WithoutFormula(cell));
    if (at > kMaxRowBytes) return RowTooLong();
    if (at == text.size() || EndsCell(text[at], CsvDialect::kNoSeparator)) {
      return at;
    }
    if (text[at] != dialect.separator) {
      return absl::InvalidArgumentError(
          "text follows a closing quote; inside quotes, write each quote "
          "twice" +
          PunctuationHint(text.substr(at, 3)));
    }
  }
}

}  // namespace sm4d
