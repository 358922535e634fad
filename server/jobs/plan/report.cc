// Writing failures as a manifest.

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/base/bytes.h"
#include "common/base/typing.h"
#include "common/text/text_reader.h"
#include "server/jobs/plan/manifest.h"
#include "server/jobs/plan/manifest_columns.h"
#include "server/jobs/plan/manifest_row.h"

namespace sm4d {
namespace {

ManifestValues ReportValuesOf(const JobEntry& entry) {
  std::optional<std::string> revision;
  if (!entry.revision.empty()) revision = entry.revision;
  return {entry.name, entry.context, entry.new_context, revision, entry.iv,
          entry.aad,  entry.sha256,  entry.sm3,         entry.md5};
}

// Whether the reader would refuse it, or take it otherwise than it is written.
bool NeedsHex(size_t column, const std::string& text, bool is_quoted) {
  if (!IsUtf8(text)) return true;
  if (column > 0) return !DoubtAboutContext({text, is_quoted}).empty();
  return Trimmed(text).empty() || text.starts_with("./") ||
         text.starts_with("\ufeff");
}

// With 0x in front of what would pass for a number, or for an empty cell.
std::string ReportHex(std::string_view bytes) {
  const std::string hex = Hex(AsBytes(bytes));
  return hex.find_first_of("abcdf") == hex.npos ? "0x" + hex : hex;
}

// Text that a spreadsheet shows, and does not run. One that is set to another
// language starts a cell at a semicolon too.
std::string ForSpreadsheet(std::string_view text) {
  std::string shown;
  bool starts_cell = true;
  for (const char c : WithValidUtf8(text)) {
    if (starts_cell && std::string_view("=+-@").find(c) != text.npos) {
      shown += '\'';
    }
    shown += absl::ascii_iscntrl(c) && c != '\n' ? '?' : c;
    starts_cell =
        c == ';' || c == '\n' || (starts_cell && (c == ' ' || c == '"'));
  }
  return shown;
}

std::string CsvReportLine(std::span<const std::string> cells) {
  const auto write = [](std::string* line, const std::string& cell) {
    *line += cell.find_first_of(",;\"\n") == cell.npos
                 ? cell
                 : '"' + absl::StrReplaceAll(cell, {{"\"", "\"\""}}) + '"';
  };
  return absl::StrJoin(cells, ",", write) + '\n';
}

// The columns are the manifest's, then their twins; and the error is second.
std::string CsvReportHeadings() {
  std::vector<std::string> cells;
  cells.reserve(kManifestRoles.size());
  for (const SheetRole& role : kManifestRoles) cells.emplace_back(role.name);
  std::rotate(cells.begin() + 1, cells.end() - 1, cells.end());
  return CsvReportLine(cells);
}

std::string CsvReportRow(const JobEntry& entry) {
  const ManifestValues values = ReportValuesOf(entry);
  std::vector<std::string> cells(values.size() + kManifestTextColumns);
  for (size_t column = 0; column < values.size(); ++column) {
    const std::optional<std::string>& value = values[column];
    if (!value) continue;
    if (column >= kManifestTextColumns) {
      cells[column] = ReportHex(*value);
      continue;
    }
    const bool is_name = column == 0;
    const std::string shown = ForSpreadsheet(*value);
    const bool needs_hex =
        shown != *value || shown.empty() || NeedsHex(column, shown, false);
    if (is_name || !needs_hex) cells[column] = shown;
    if (needs_hex) cells[values.size() + column] = ReportHex(*value);
  }
  cells.insert(cells.begin() + 1, ForSpreadsheet(entry.error));
  return CsvReportLine(cells);
}

std::string JsonReportRow(const JobEntry& entry, bool in_ascii) {
  const ManifestValues values = ReportValuesOf(entry);
  nlohmann::ordered_json row = {{"name", WithValidUtf8(entry.name)},
                                {"error", WithValidUtf8(entry.error)}};
  for (size_t column = 0; column < values.size(); ++column) {
    const std::optional<std::string>& value = values[column];
    if (!value) continue;
    const std::string heading(kManifestRoles[column].name);
    if (column >= kManifestTextColumns) {
      row[heading] = ReportHex(*value);
    } else if (NeedsHex(column, *value, true)) {
      row[heading + "_hex"] = ReportHex(*value);
    } else {
      row[heading] = *value;
    }
  }
  return row.dump(-1, ' ', in_ascii) + '\n';
}

}  // namespace

std::string ReportPage(std::span<const JobEntry> failures, ReportFormat format,
                       bool is_first, const SheetOptions& options) {
  if (format == ReportFormat::kNone) return "";
  const bool is_csv = format == ReportFormat::kCsv;
  // The same command may be given the report, and its --charset must not apply.
  const bool has_charset = !options.charset.empty();
  std::string page;
  if (is_first && is_csv) {
    page = (has_charset ? "\ufeff" : "") + CsvReportHeadings();
  } else if (is_first && failures.empty()) {
    page = fmt::format("{}\n", kNoJsonRows);
  }
  for (const JobEntry& entry : failures) {
    page += is_csv ? CsvReportRow(entry) : JsonReportRow(entry, has_charset);
  }
  return page;
}

}  // namespace sm4d
