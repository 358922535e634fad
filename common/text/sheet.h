// The one reader of CSV files that people save. docs/sheets.md has its rules.

#ifndef COMMON_TEXT_SHEET_H_
#define COMMON_TEXT_SHEET_H_

#include <functional>
#include <span>

#include "common/text/csv.h"
#include "common/text/headings.h"

namespace sm4d {

struct SheetKind {
  std::span<const SheetRole> roles;
  // Whether a first cell looks like a row's, and so not like a title.
  std::function<bool(std::string_view cell)> starts_row;
  // Whether a file may lack headings. Its columns are then the roles, in order.
  bool may_lack_headings = false;
};

// There is a cell for each role, empty if the row has none. They last only for
// the call. An error is passed on as it is.
using SheetVisitor =
    std::function<absl::Status(std::span<const CsvCell> cells, uint64_t line)>;

// Visits each row that is not blank. An error names the line, and repeats no
// cell that could be a key.
absl::Status ReadSheet(TextReader& reader, SheetKind kind,
                       const SheetOptions& options, const SheetVisitor& visit);

}  // namespace sm4d

#endif  // COMMON_TEXT_SHEET_H_
