// Cutting text into rows, and rows into cells, as RFC 4180 has them. Cells are
// views of the text, so no copy of a key is made.

#ifndef COMMON_TEXT_CSV_H_
#define COMMON_TEXT_CSV_H_

#include <string>
#include <string_view>
#include <vector>

#include "common/base/limits.h"
#include "common/text/text_reader.h"

namespace sm4d {

inline constexpr size_t kMaxRowBytes = kMebibyte;

// Skips blank lines, and the marks of files that were joined. Then gives enough
// text to hold a row and its line ending, which is empty at the end.
absl::StatusOr<std::string_view> PeekRow(TextReader& reader);

// Up to the first line ending. Fails if that is more than kMaxRowBytes.
absl::StatusOr<std::string_view> FirstLine(std::string_view text);

struct CsvCell {
  // With each doubled quote made single.
  std::string Text() const;

  // Without the quotes around it.
  std::string_view raw;
  // How many pairs those were. ="0012", which keeps a spreadsheet from seeing a
  // number, is one, and may itself be in quotes.
  int quotes = 0;
};

struct CsvDialect {
  // No line holds this, so it stands for a file of one column.
  static constexpr char kNoSeparator = '\n';

  char separator = kNoSeparator;
  // Whether spaces after a separator belong to it.
  bool is_spaced = false;
};

// Fills `cells` with the row at the start of `text`, and returns its size, less
// its line ending.
absl::StatusOr<size_t> SplitRow(std::string_view text, CsvDialect dialect,
                                std::vector<CsvCell>& cells);

}  // namespace sm4d

#endif  // COMMON_TEXT_CSV_H_
