#include "server/jobs/manifest_row.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "server/jobs/hex.h"
#include "server/jobs/manifest_text.h"

namespace sm4d {
namespace {

// Its letters and digits, in lower case.
std::string BareHeading(std::string_view heading) {
  std::string bare;
  for (const char c : heading) {
    if (absl::ascii_isalnum(c)) bare += absl::ascii_tolower(c);
  }
  return bare;
}

std::optional<ManifestColumn> ManifestColumnNamed(std::string_view bare) {
  using enum ManifestColumn;
  constexpr std::pair<std::string_view, ManifestColumn> kSpellings[] = {
      {"name", kName},
      {"path", kName},
      {"file", kName},
      {"filename", kName},
      {"filepath", kName},
      {"relativepath", kName},
      {"object", kName},
      {"objectname", kName},
      {"objectkey", kName},
      {"context", kContext},
      {"oldcontext", kContext},
      {"encryptioncontext", kContext},
      {"newcontext", kNewContext},
      {"revision", kRevision},
      {"iv", kIv},
      {"nonce", kIv},
      {"initializationvector", kIv},
      {"initialisationvector", kIv},
      {"aad", kAad},
      {"associateddata", kAad},
      {"sha256", kSha256},
      {"sha256sum", kSha256},
      {"plaintextsha256", kSha256},
      {"sm3", kSm3},
      {"sm3sum", kSm3},
      {"plaintextsm3", kSm3},
      {"md5", kMd5},
      {"md5sum", kMd5},
      {"plaintextmd5", kMd5}};
  for (const auto& [spelling, column] : kSpellings) {
    if (bare == spelling) return column;
  }
  return std::nullopt;
}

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

// Absent if the cell is blank. An error does not repeat the cell, which may be
// a key in the wrong column.
absl::StatusOr<std::optional<std::string>> BytesOfHexCell(
    std::string_view cell, ManifestColumn column) {
  const std::string_view heading =
      kManifestHeadings[static_cast<size_t>(column)];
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
                 "has a number for its {}, as when a spreadsheet has rewritten "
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
  std::string bytes;
  if (!DecodeHexDigits(digits, bytes)) {
    return Error(Code::kInvalidArgument,
                 "does not have hex for its {}; give two hex digits for each "
                 "byte",
                 heading);
  }
  if (const size_t size = DigestBytesIn(column);
      size != 0 && bytes.size() != size) {
    return Error(Code::kInvalidArgument,
                 "has {} hex digits for its {}, which takes {}", digits.size(),
                 heading, 2 * size);
  }
  return bytes;
}

}  // namespace

std::optional<ManifestLayout::Field> ManifestLayout::FieldHeaded(
    std::string_view heading) {
  const std::string bare = BareHeading(heading);
  std::string_view word = bare;
  const bool says_hex = word.ends_with("hex");
  if (says_hex) word.remove_suffix(3);
  const std::optional<ManifestColumn> column = ManifestColumnNamed(word);
  if (!column) return std::nullopt;
  return Field{*column, says_hex || *column >= ManifestColumn::kIv};
}

absl::StatusOr<ManifestLayout> ManifestLayout::Of(
    std::span<const std::string> headings) {
  ManifestLayout layout;
  for (const std::string& heading : headings) {
    const std::optional<Field> field = FieldHeaded(heading);
    const auto twin =
        field ? std::ranges::find(layout.fields_, field) : layout.fields_.end();
    if (twin != layout.fields_.end()) {
      return Error(Code::kInvalidArgument,
                   "has both {} and {}, which mean the same; rename one",
                   Quoted(headings[twin - layout.fields_.begin()]),
                   Quoted(heading));
    }
    layout.fields_.push_back(field);
  }
  // S3 calls a name a key; but beside a name, that is an encryption key.
  const auto key = std::ranges::find(headings, "key", BareHeading);
  if (key != headings.end() && !layout.has_names()) {
    layout.fields_[key - headings.begin()] = {ManifestColumn::kName, false};
  }
  return layout;
}

bool ManifestLayout::has_names() const {
  return std::ranges::any_of(fields_, [](const std::optional<Field>& field) {
    return field && field->column == ManifestColumn::kName;
  });
}

absl::StatusOr<JobEntry> ManifestLayout::EntryOf(
    std::span<std::optional<std::string>> cells) const {
  ManifestValues values;
  ManifestValues texts;
  for (size_t place = 0; place < cells.size(); ++place) {
    const std::optional<Field>& field = fields_[place];
    std::optional<std::string>& cell = cells[place];
    if (!field || !cell) continue;
    const auto column = static_cast<size_t>(field->column);
    if (field->is_hex) {
      SM4D_ASSIGN_OR_RETURN(values[column],
                            BytesOfHexCell(*cell, field->column));
    } else {
      texts[column] = std::move(cell);
    }
  }
  auto& [name, context, new_context, revision, iv, aad, sha256, sm3, md5] =
      values;
  // Beside name_hex, a name is only for people to read.
  if (std::optional<std::string>& text = texts[0];
      !name && text && !text->empty()) {
    name = text->starts_with("./") ? text->substr(2) : *std::move(text);
  }
  if (!name) return absl::InvalidArgumentError("has no name");
  for (size_t column = 1; column < kManifestTextColumns; ++column) {
    std::optional<std::string>& text = texts[column];
    if (!text) continue;
    if (values[column]) {
      return Error(Code::kInvalidArgument, "has both {0} and {0}_hex; keep one",
                   kManifestHeadings[column]);
    }
    // Data sealed under such a context would not open under the text as typed.
    if (WithValidUtf8(*text) != *text) {
      return Error(Code::kInvalidArgument,
                   "has a {0} that is not UTF-8; save the file as CSV in "
                   "UTF-8, or give the bytes as {0}_hex",
                   kManifestHeadings[column]);
    }
    values[column] = std::move(text);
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
