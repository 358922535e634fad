// What a user says of a sheet: --column, --ignore-column and --charset.

#ifndef COMMON_TEXT_SHEET_OPTIONS_H_
#define COMMON_TEXT_SHEET_OPTIONS_H_

#include <string>
#include <vector>

namespace sm4d {

struct SheetOptions {
  bool operator==(const SheetOptions&) const = default;

  // Each is HEADING=ROLE.
  std::vector<std::string> columns;
  std::vector<std::string> ignored_columns;
  std::string charset;
};

}  // namespace sm4d

#endif  // COMMON_TEXT_SHEET_OPTIONS_H_
