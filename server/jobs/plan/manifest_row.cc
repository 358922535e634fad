#include "server/jobs/plan/manifest_row.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "common/base/typing.h"

namespace sm4d {
namespace {

// A spreadsheet keeps no more of a number.
constexpr size_t kSignificantDigits = 15;

size_t DigestBytesIn(ManifestColumn column) {
  if (column == ManifestColumn::kMd5) return 16;
  return column >= ManifestColumn::kSha256 ? 32 : 0;
}

// A spreadsheet takes hex with no letters for a number: it drops the leading
// zeros, or writes 1.23457E+31.
bool WasTakenForNumber(std::string_view cell, ManifestColumn column) {
  if (cell.empty() || cell.find_first_not_of("0123456789.,Ee+") != cell.npos) {
    return false;
  }
  if (cell.find_first_of(".,+") != cell.npos) return true;
  return column == ManifestColumn::kIv && cell.size() != 24 &&
         cell.size() != 32 && std::ranges::all_of(cell, absl::ascii_isdigit);
}

// Such as 2.02612E+11, 2,02612E+11 or 1E-05.
bool IsScientificNumber(std::string_view text) {
  const size_t e = text.find_first_of("Ee");
  if (e == 0 || e == text.npos || e + 2 >= text.size()) return false;
  return text.find_first_not_of("-0123456789.,") == e &&
         absl::ascii_isdigit(text[e - 1]) &&
         (text[e + 1] == '+' ||
          (text[e + 1] == '-' &&
           (text.find_first_of(".,") < e || (e == 1 && text.size() == 5)))) &&
         std::ranges::all_of(text.substr(e + 2), absl::ascii_isdigit);
}

// Such as 110101199003077000.
bool IsRoundedNumber(std::string_view text) {
  return text.size() > kSignificantDigits && text[0] != '0' &&
         text.find_first_not_of('0', kSignificantDigits) == text.npos &&
         std::ranges::all_of(text, absl::ascii_isdigit);
}

// Absent if the cell is blank. An error does not repeat the cell, which may be
// a key in the wrong column.
absl::StatusOr<std::optional<std::string>> BytesOfHexCell(
    std::string_view cell, ManifestColumn column) {
  const std::string_view heading =
      kManifestRoles[static_cast<size_t>(column)].name;
  const std::string bare =
      absl::StrReplaceAll(std::string(cell), {{" ", ""},
                                              {"\t", ""},
                                              {"\r", ""},
                                              {"\n", ""},
                                              {"'", ""},
                                              {"\u00a0", ""},
                                              {"\u200b", ""},
                                              {"\u3000", ""}});
  if (WasTakenForNumber(bare, column)) {
    return Error(Code::kInvalidArgument,
                 "the {} is a number, as when a spreadsheet has rewritten "
                 "hex; format that column as text or put 0x in front, and "
                 "enter the values again",
                 heading);
  }
  // PostgreSQL writes \x in front.
  const std::string digits = absl::StrReplaceAll(
      bare, {{"0x", ""}, {"0X", ""}, {"\\x", ""}, {":", ""}, {"-", ""}});
  const bool may_be_empty =
      column < ManifestColumn::kIv || column == ManifestColumn::kAad;
  if (digits.empty() && !may_be_empty) return std::nullopt;
  if (bare.empty() && !cell.empty()) return std::nullopt;
  std::optional<std::string> bytes = FromHex(digits);
  if (!bytes) {
    return Error(Code::kInvalidArgument,
                 "the {} is not hex, with two digits for each byte{}", heading,
                 PunctuationHint(bare));
  }
  if (const size_t size = DigestBytesIn(column);
      size != 0 && bytes->size() != size) {
    return Error(Code::kInvalidArgument,
                 "the {} has {} hex digits, and takes {}", heading,
                 digits.size(), 2 * size);
  }
  return bytes;
}

}  // namespace

bool ReadsOtherwiseInGb2312(std::string_view utf8) {
  // Beside ASCII it has pairs of bytes from A1 to FE, none from row AA to AF.
  bool has_pair = false;
  for (size_t i = 0; i < utf8.size(); ++i) {
    const uint8_t row = utf8[i];
    if (row < 0x80) continue;
    const uint8_t cell = ++i < utf8.size() ? utf8[i] : 0;
    if (row < 0xa1 || cell < 0xa1 || (row >= 0xaa && row <= 0xaf)) return false;
    has_pair = true;
  }
  return has_pair;
}

std::string_view DoubtAboutContext(const ManifestCell& cell) {
  if (cell.is_utf8_assumed && ReadsOtherwiseInGb2312(cell.text)) {
    return "reads as one text in UTF-8 and as another in GB2312 (GBK); say "
           "which with --charset utf-8 or --charset gb18030";
  }
  if (IsScientificNumber(Trimmed(cell.text))) {
    return "is a number that a spreadsheet rewrote; format that column as "
           "text, and enter the values again";
  }
  if (cell.is_quoted) return "";
  if (Trimmed(cell.text) != cell.text) {
    return "has white space at an edge; remove it or, if it is meant, put the "
           "cell in quotes";
  }
  if (IsRoundedNumber(cell.text)) {
    return "is a number with only zeros past 15 digits, as when a spreadsheet "
           "rewrote it; enter it again as text or, if it is whole, put the "
           "cell in quotes";
  }
  return "";
}

absl::StatusOr<JobEntry> EntryOf(ManifestCells cells) {
  ManifestValues values;
  for (size_t column = 0; column < kManifestColumns; ++column) {
    const bool is_text = column < kManifestTextColumns;
    const auto& hex = cells[is_text ? kManifestColumns + column : column];
    if (!hex) continue;
    SM4D_ASSIGN_OR_RETURN(
        values[column],
        BytesOfHexCell(hex->text, static_cast<ManifestColumn>(column)));
  }
  auto& [name, context, new_context, revision, iv, aad, sha256, sm3, md5] =
      values;
  // Beside name_hex, a name is only for people to read.
  if (const auto& cell = cells[0]; !name && cell && !cell->text.empty()) {
    name = cell->text.substr(cell->text.starts_with("./") ? 2 : 0);
  }
  if (!name) return absl::InvalidArgumentError("the row has no name");
  for (size_t column = 1; column < kManifestTextColumns; ++column) {
    std::optional<ManifestCell>& cell = cells[column];
    if (!cell) continue;
    const std::string_view heading = kManifestRoles[column].name;
    if (values[column]) {
      return Error(Code::kInvalidArgument,
                   "the row has both {0} and {0}_hex; keep one", heading);
    }
    if (const std::string_view doubt = DoubtAboutContext(*cell);
        !doubt.empty() && &values[column] != &revision) {
      return Error(Code::kInvalidArgument,
                   "the {0} {1}, or give its bytes under {0}_hex", heading,
                   doubt);
    }
    values[column] = std::move(cell->text);
  }
  return JobEntry{.name = *std::move(name),
                  .revision = std::move(revision).value_or(""),
                  .context = std::move(context),
                  .new_context = std::move(new_context),
                  .iv = std::move(iv),
                  .aad = std::move(aad),
                  .sha256 = std::move(sha256),
                  .sm3 = std::move(sm3),
                  .md5 = std::move(md5)};
}

}  // namespace sm4d
