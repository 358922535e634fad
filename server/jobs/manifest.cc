#include "server/jobs/manifest.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "server/jobs/manifest_row.h"
#include "server/jobs/manifest_text.h"

namespace sm4d {
namespace {

// Titles and notes may stand above the headings.
constexpr uint64_t kLinesSearchedForHeadings = 50;

using ManifestCells = std::vector<std::optional<std::string>>;

std::string_view WithoutByteOrderMark(std::string_view line) {
  return line.substr(line.starts_with("\ufeff") ? 3 : 0);
}

// Moves on to the next line that is not blank. False at the end.
absl::StatusOr<bool> AdvanceToText(ManifestLines& lines) {
  while (true) {
    SM4D_ASSIGN_OR_RETURN(const bool has_line, lines.Advance());
    if (!has_line) return false;
    if (!IsBlankText(WithoutByteOrderMark(lines.text()))) return true;
  }
}

absl::Status VisitRow(absl::StatusOr<JobEntry> entry, uint64_t line,
                      const ManifestVisitor& visit) {
  if (!entry.ok()) return ManifestFault(line, MessageOf(entry.status()));
  return visit(*std::move(entry), line);
}

class JsonManifest {
 public:
  absl::StatusOr<JobEntry> EntryOf(std::string_view line) {
    auto object = nlohmann::json::parse(line, nullptr, false);
    if (!object.is_object()) {
      return absl::InvalidArgumentError(
          "is not a JSON object in UTF-8; write one whole object on each line");
    }
    std::vector<std::string> headings;
    for (const auto& member : object.items()) headings.push_back(member.key());
    if (headings != headings_) {
      SM4D_ASSIGN_OR_RETURN(layout_, ManifestLayout::Of(headings));
      headings_ = std::move(headings);
    }
    ManifestCells cells;
    for (nlohmann::json& value : object) {
      const size_t place = cells.size();
      std::optional<std::string>& cell = cells.emplace_back();
      if (!layout_.Reads(place) || value.is_null()) continue;
      if (!value.is_string()) {
        return Error(Code::kInvalidArgument,
                     "has a JSON {} for its {}; give a string",
                     value.type_name(), Quoted(headings_[place]));
      }
      cell = std::move(value.get_ref<std::string&>());
    }
    return layout_.EntryOf(cells);
  }

 private:
  // Of the line before, which the next is likely to share.
  std::vector<std::string> headings_;
  ManifestLayout layout_;
};

absl::Status ReadJsonManifest(ManifestLines& lines,
                              const ManifestVisitor& visit) {
  JsonManifest manifest;
  for (bool has_line = true; has_line;) {
    SM4D_RETURN_IF_ERROR(
        VisitRow(manifest.EntryOf(lines.text()), lines.number(), visit));
    SM4D_ASSIGN_OR_RETURN(has_line, AdvanceToText(lines));
  }
  return absl::OkStatus();
}

struct CsvHeadings {
  CsvDialect dialect;
  std::string line;
  size_t count = 0;
  ManifestLayout layout;
};

// Absent unless `line` has a heading for names.
absl::StatusOr<std::optional<CsvHeadings>> HeadingsIn(std::string_view line,
                                                      char separator) {
  CsvRow row({separator, /*is_spaced=*/true});
  if (!row.Add(line, "") || row.is_open()) return std::nullopt;
  const size_t count = row.cells().size();
  if (count == 1 && separator != CsvDialect::kNoSeparator) return std::nullopt;
  SM4D_ASSIGN_OR_RETURN(ManifestLayout layout, ManifestLayout::Of(row.cells()));
  if (!layout.has_names()) return std::nullopt;
  // Typed by hand, as in "name, context".
  bool is_spaced = true;
  for (size_t i = 0; i < line.size(); ++i) {
    is_spaced &= line[i] != separator || line.substr(i + 1).starts_with(' ');
  }
  return CsvHeadings{
      {separator, is_spaced}, std::string(line), count, std::move(layout)};
}

absl::StatusOr<CsvHeadings> FindCsvHeadings(ManifestLines& lines) {
  const uint64_t first = lines.number();
  std::string separators = ",;\t|";
  // Where a lone heading may stand. Straight after other text, it is more
  // likely a file of that name in a list with no heading.
  bool is_set_apart = true;
  for (bool has_line = true;
       has_line && lines.number() < first + kLinesSearchedForHeadings;) {
    const std::string_view line = WithoutByteOrderMark(lines.text());
    const std::string_view unquoted =
        line.substr(line.starts_with('"') ? 1 : 0);
    const bool names_separator =
        absl::StartsWithIgnoreCase({unquoted.data(), unquoted.size()},
                                   "sep=") &&
        unquoted.size() > 4;
    if (names_separator) separators = unquoted[4];
    for (const char separator : separators + CsvDialect::kNoSeparator) {
      if (separator == CsvDialect::kNoSeparator && !is_set_apart) continue;
      auto headings = HeadingsIn(line, separator);
      if (!headings.ok()) {
        return ManifestFault(lines.number(), MessageOf(headings.status()));
      }
      if (std::optional<CsvHeadings>& found = *headings) return *found;
    }
    is_set_apart = names_separator || IsBlankText(line) || line[0] == '#';
    SM4D_ASSIGN_OR_RETURN(has_line, lines.Advance());
  }
  return absl::InvalidArgumentError(
      "the manifest has no column headed name; start it with a line of "
      "headings, such as name,context");
}

// Reads on to the end of the row that starts on the current line.
absl::StatusOr<std::vector<std::string>> TakeCsvRow(ManifestLines& lines,
                                                    CsvDialect dialect) {
  const uint64_t first = lines.number();
  CsvRow row(dialect);
  for (size_t size = 0; size <= kMaxManifestRowBytes;) {
    if (!row.Add(lines.text(), lines.ending())) {
      return ManifestFault(first,
                           "has text after a closing quote; inside quotes, "
                           "write each quote twice");
    }
    if (!row.is_open()) return std::move(row.cells());
    size += lines.text().size() + lines.ending().size();
    SM4D_ASSIGN_OR_RETURN(const bool has_line, lines.Advance());
    if (!has_line) break;
  }
  return ManifestFault(first, "opens a quote that is not closed within 1 MiB");
}

absl::StatusOr<JobEntry> EntryOfCsvRow(std::span<std::string> row,
                                       const CsvHeadings& headings) {
  ManifestCells cells(headings.count);
  for (size_t place = 0; place < row.size(); ++place) {
    std::string& cell = row[place];
    if (place >= cells.size()) {
      if (IsBlankText(cell)) continue;
      return absl::InvalidArgumentError(
          "has more cells than there are headings; put quotes around a cell "
          "that holds the separator");
    }
    // How an export keeps a spreadsheet from reading 0012 as 12.
    if (cell.size() >= 3 && cell.starts_with("=\"") && cell.ends_with('"')) {
      cell = absl::StrReplaceAll(cell.substr(2, cell.size() - 3),
                                 {{"\"\"", "\""}});
    }
    if (!cell.empty()) cells[place] = std::move(cell);
  }
  return headings.layout.EntryOf(cells);
}

absl::Status ReadCsvManifest(ManifestLines& lines,
                             const ManifestVisitor& visit) {
  SM4D_ASSIGN_OR_RETURN(const CsvHeadings headings, FindCsvHeadings(lines));
  while (true) {
    SM4D_ASSIGN_OR_RETURN(const bool has_line, AdvanceToText(lines));
    if (!has_line) return absl::OkStatus();
    // Files that were joined repeat their headings.
    if (headings.count > 1 &&
        WithoutByteOrderMark(lines.text()) == headings.line) {
      continue;
    }
    const uint64_t line = lines.number();
    SM4D_ASSIGN_OR_RETURN(std::vector<std::string> row,
                          TakeCsvRow(lines, headings.dialect));
    if (std::ranges::all_of(row, IsBlankText)) continue;
    SM4D_RETURN_IF_ERROR(VisitRow(EntryOfCsvRow(row, headings), line, visit));
  }
}

}  // namespace

absl::Status ReadManifest(const ManifestBytes& next,
                          const ManifestVisitor& visit) {
  ManifestLines lines(next);
  SM4D_ASSIGN_OR_RETURN(const bool has_line, AdvanceToText(lines));
  if (!has_line) return absl::OkStatus();
  std::string start(WithoutByteOrderMark(lines.text()));
  absl::StripAsciiWhitespace(&start);
  if (start == "[" || start.starts_with("[{")) {
    return absl::InvalidArgumentError(
        "the manifest is a JSON array; write one object on each line, as "
        "`jq -c '.[]'` does");
  }
  return start.starts_with('{') ? ReadJsonManifest(lines, visit)
                                : ReadCsvManifest(lines, visit);
}

}  // namespace sm4d
