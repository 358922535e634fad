#include "common/text/sheet.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "common/base/typing.h"

namespace sm4d {
namespace {

// Titles and notes may stand above the headings.
constexpr size_t kLinesSearchedForHeadings = 100;

bool IsFilled(const CsvCell& cell) { return !Trimmed(cell.raw).empty(); }

// One of the file's first lines, cut into cells.
struct TopRow {
  // Which of two is more like a row of headings.
  auto rank() const { return std::tuple(understood, filled, cells.size()); }

  // Places in the text.
  size_t start = 0;
  size_t end = 0;
  char separator = ',';
  std::vector<std::string_view> cells;
  size_t filled = 0;
  size_t understood = 0;
};

// Under the separator that suits it best. What is not CSV is one cell.
TopRow TopRowAt(std::string_view text, size_t start,
                std::string_view separators, const Headings& headings) {
  TopRow best;
  std::vector<CsvCell> cells;
  for (const char separator : separators) {
    const auto size = SplitRow(text.substr(start), {separator}, cells);
    if (!size.ok()) continue;
    TopRow row = {start, start + *size, separator};
    for (const CsvCell& cell : cells) {
      row.cells.push_back(cell.raw);
      if (!IsFilled(cell)) continue;
      ++row.filled;
      row.understood += headings.RoleOf(cell.raw) ? 1 : 0;
    }
    if (row.rank() > best.rank()) best = std::move(row);
  }
  if (!best.cells.empty()) return best;
  const std::string_view line = FirstLine(text.substr(start)).value_or(text);
  return {start, start + line.size(), separators[0], {line}, 1};
}

// Ends with the headings, if there are any.
std::vector<TopRow> TopRows(std::string_view text, const Headings& headings) {
  std::vector<TopRow> rows;
  std::string_view separators = ",;\t|";
  size_t at = 0;
  for (size_t i = 0; i < kLinesSearchedForHeadings && at < text.size(); ++i) {
    TopRow row = TopRowAt(text, at, separators, headings);
    std::string_view line = text.substr(at, row.end - at);
    at = text.find_first_not_of("\r\n", row.end);
    if (line.starts_with('"')) line.remove_prefix(1);
    if (line.starts_with("sep=") && line.size() > 4) {
      separators = line.substr(4, 1);
    } else if (row.filled > 0) {
      // A title of one word, such as "Device", may itself be understood.
      const bool is_found =
          !rows.empty() && headings.AreComplete(rows.back().cells);
      const auto identifies = [&](auto cell) {
        return headings.IdentifiesRow(cell);
      };
      if (is_found && (rows.back().filled > 1 || row.filled == 1 ||
                       std::ranges::none_of(row.cells, identifies))) {
        break;
      }
      rows.push_back(std::move(row));
    }
  }
  return rows;
}

struct SheetLayout {
  CsvDialect dialect;
  // Of each column.
  std::vector<size_t> roles;
};

// Leaves `reader` at the first row below the headings.
absl::StatusOr<SheetLayout> ReadLayout(TextReader& reader,
                                       const SheetKind& kind,
                                       const Headings& headings) {
  SM4D_ASSIGN_OR_RETURN(const std::string_view text, PeekRow(reader));
  const std::vector<TopRow> rows = TopRows(text, headings);
  const auto fault = [&](const TopRow& row, std::string_view what) {
    reader.Skip(row.start);
    return reader.Fault(reader.line(), what);
  };
  if (rows.empty()) return fault({}, "there are no headings");
  const bool has_headings = headings.AreComplete(rows.back().cells);
  const TopRow& best = has_headings
                           ? rows.back()
                           : *std::ranges::max_element(rows, {}, &TopRow::rank);
  const auto is_data = [&](const TopRow& row) {
    return kind.starts_row(Trimmed(row.cells[0])) &&
           (row.filled > 1 || best.filled == 1 || best.understood == 0);
  };
  if (kind.may_lack_headings && is_data(rows[0]) && best.understood == 0) {
    if (rows[0].filled == 1 && rows.size() > 1 && rows[1].filled > 1) {
      return fault(rows[0], "this may be a title or a row; add headings");
    }
    reader.Skip(rows[0].start);
    SheetLayout layout = {{rows[0].separator},
                          std::vector<size_t>(kind.roles.size())};
    std::iota(layout.roles.begin(), layout.roles.end(), 0);
    return layout;
  }
  absl::StatusOr<std::vector<size_t>> roles = headings.RolesOf(best.cells);
  if (!roles.ok()) return fault(best, MessageOf(roles.status()));
  for (const TopRow& row : std::span(rows).first(rows.size() - 1)) {
    if (is_data(row)) {
      return fault(row,
                   "this looks like a row, but stands above the headings; move "
                   "it below them or, if it is a title, remove it");
    }
  }
  reader.Skip(best.end);
  if (best.cells.size() == 1) return SheetLayout{{}, *std::move(roles)};
  // Typed by hand, as in "name, context".
  const std::string_view line = text.substr(best.start, best.end - best.start);
  bool is_spaced = true;
  for (size_t i = 0; i < line.size(); ++i) {
    is_spaced &=
        line[i] != best.separator || line.substr(i + 1).starts_with(' ');
  }
  return SheetLayout{{best.separator, is_spaced}, *std::move(roles)};
}

}  // namespace

absl::Status ReadSheet(TextReader& reader, SheetKind kind,
                       const SheetOptions& options, const SheetVisitor& visit) {
  SM4D_ASSIGN_OR_RETURN(const Headings headings,
                        Headings::Make(kind.roles, options));
  // Or --column would go unheeded.
  kind.may_lack_headings &= options.columns.empty();
  SM4D_ASSIGN_OR_RETURN(const SheetLayout layout,
                        ReadLayout(reader, kind, headings));
  std::vector<CsvCell> cells;
  std::vector<std::string_view> texts;
  std::vector<CsvCell> by_role;
  while (true) {
    SM4D_ASSIGN_OR_RETURN(const std::string_view text, PeekRow(reader));
    if (text.empty()) return absl::OkStatus();
    const uint64_t line = reader.line();
    const absl::StatusOr<size_t> size = SplitRow(text, layout.dialect, cells);
    if (!size.ok()) return reader.Fault(line, MessageOf(size.status()));
    reader.Skip(*size);
    const auto filled = std::ranges::count_if(cells, IsFilled);
    if (filled == 0) continue;

    // Files that were joined repeat their headings. A lone one may be a name.
    texts.resize(cells.size());
    std::ranges::transform(cells, texts.begin(), &CsvCell::raw);
    if ((filled > 1 || kind.may_lack_headings) && headings.AreComplete(texts)) {
      const auto roles = headings.RolesOf(texts);
      if (roles.ok() && roles->size() <= layout.roles.size() &&
          std::equal(roles->begin(), roles->end(), layout.roles.begin())) {
        continue;
      }
      return reader.Fault(
          line, "these headings differ from those above; split the file here");
    }

    by_role.assign(kind.roles.size(), {});
    for (size_t place = 0; place < cells.size(); ++place) {
      const size_t role = place < layout.roles.size() ? layout.roles[place]
                                                      : Headings::kUnheaded;
      if (role < by_role.size()) by_role[role] = cells[place];
      if (role != Headings::kUnheaded || !IsFilled(cells[place])) continue;
      return reader.Fault(
          line, fmt::format("column {} has no heading; give it one, or put "
                            "quotes around a cell that holds the separator",
                            place + 1));
    }
    SM4D_RETURN_IF_ERROR(visit(by_role, line));
  }
}

}  // namespace sm4d
