#include "server/jobs/plan/manifest.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <nlohmann/json.hpp>

#include "common/base/typing.h"
#include "common/text/sheet.h"
#include "server/jobs/plan/manifest_row.h"

namespace sm4d {
namespace {

// One word with an extension.
bool LooksLikeFileName(std::string_view cell) {
  const size_t extension = cell.rfind('.') + 1;
  return cell.find(' ') == cell.npos && extension > 0 &&
         extension < cell.size() && absl::ascii_isalpha(cell[extension]);
}

absl::Status ReadCsvManifest(TextReader& reader, const SheetOptions& options,
                             const ManifestVisitor& visit,
                             const NameTest& exists) {
  const auto is_name = [&exists](std::string_view cell) {
    return LooksLikeFileName(cell) || (exists && exists(cell));
  };
  return ReadSheet(reader, {kManifestRoles, is_name}, options,
                   [&](std::span<const CsvCell> row, uint64_t line) {
                     ManifestCells cells;
                     for (size_t role = 0; role < cells.size(); ++role) {
                       if (row[role].raw.empty()) continue;
                       cells[role] = {row[role].Text(), row[role].quotes > 0,
                                      reader.is_utf8_assumed()};
                     }
                     absl::StatusOr<JobEntry> entry = EntryOf(std::move(cells));
                     if (!entry.ok()) {
                       return reader.Fault(line, MessageOf(entry.status()));
                     }
                     return visit(*std::move(entry), line);
                   });
}

absl::StatusOr<nlohmann::json> JsonObjectOn(std::string_view line) {
  std::string hint = "; write one whole object on each line";
  try {
    size_t members = 0;
    nlohmann::json object =
        nlohmann::json::parse(line, [&](int depth, auto event, const auto&) {
          members += depth == 1 && event == nlohmann::json::parse_event_t::key;
          return true;
        });
    if (object.is_object()) {
      if (object.size() == members) return object;
      return absl::InvalidArgumentError("a member is given twice; keep one");
    }
  } catch (const nlohmann::json::exception& error) {
    // Its own message would repeat a part of the line.
    hint = absl::StrContains(error.what(), "after backslash")
               ? PathHint(line)
               : hint + PunctuationHint(line);
  }
  return absl::InvalidArgumentError("this is not a JSON object" + hint);
}

class JsonManifest {
 public:
  JsonManifest(Headings headings, bool is_utf8_assumed)
      : headings_(std::move(headings)), is_utf8_assumed_(is_utf8_assumed) {}

  absl::StatusOr<JobEntry> EntryOn(std::string_view line) {
    SM4D_ASSIGN_OR_RETURN(const nlohmann::json object, JsonObjectOn(line));
    std::vector<std::string_view> keys;
    for (auto member = object.begin(); member != object.end(); ++member) {
      keys.emplace_back(member.key());
    }
    if (keys.empty() || !std::ranges::equal(keys, keys_)) {
      SM4D_ASSIGN_OR_RETURN(roles_, headings_.RolesOf(keys));
      keys_.assign(keys.begin(), keys.end());
    }
    ManifestCells cells;
    size_t place = 0;
    for (const nlohmann::json& value : object) {
      const size_t role = roles_[place++];
      if (role >= cells.size() || value.is_null()) continue;
      if (!value.is_string()) {
        return Error(Code::kInvalidArgument,
                     "the {} is a JSON {}; give a string",
                     kManifestRoles[role].name, value.type_name());
      }
      // Escapes mean the same in any character set.
      cells[role] = {
          value.get<std::string>(), /*is_quoted=*/true,
          is_utf8_assumed_ && !std::ranges::all_of(line, absl::ascii_isascii)};
    }
    return EntryOf(std::move(cells));
  }

 private:
  const Headings headings_;
  const bool is_utf8_assumed_;
  // Of the line before, which the next is likely to share.
  std::vector<std::string> keys_;
  std::vector<size_t> roles_;
};

absl::Status ReadJsonManifest(TextReader& reader, const SheetOptions& options,
                              const ManifestVisitor& visit) {
  SM4D_ASSIGN_OR_RETURN(Headings headings,
                        Headings::Make(kManifestRoles, options));
  JsonManifest manifest(std::move(headings), reader.is_utf8_assumed());
  while (true) {
    SM4D_ASSIGN_OR_RETURN(const std::string_view text, PeekRow(reader));
    if (text.empty()) return absl::OkStatus();
    const uint64_t number = reader.line();
    const absl::StatusOr<std::string_view> line = FirstLine(text);
    if (!line.ok()) return reader.Fault(number, MessageOf(line.status()));
    reader.Skip(line->size());
    if (Trimmed(*line) == kNoJsonRows) continue;
    absl::StatusOr<JobEntry> entry = manifest.EntryOn(*line);
    if (!entry.ok()) return reader.Fault(number, MessageOf(entry.status()));
    SM4D_RETURN_IF_ERROR(visit(*std::move(entry), number));
  }
}

}  // namespace

absl::Status ReadManifest(const ManifestBytes& next,
                          const SheetOptions& options,
                          const ManifestVisitor& visit,
                          const NameTest& exists) {
  std::string piece;
  TextReader reader(
      [&]() -> absl::StatusOr<Bytes> {
        SM4D_ASSIGN_OR_RETURN(piece, next());
        return AsBytes(piece);
      },
      "the manifest", options.charset);
  SM4D_ASSIGN_OR_RETURN(const std::string_view text, PeekRow(reader));
  if (text.empty()) {
    return absl::InvalidArgumentError(
        "the manifest is empty; start it with a line of headings, such as "
        "name,context");
  }
  const std::string_view start = WithoutLeadingSpace(text);
  if (start.starts_with('[') &&
      WithoutLeadingSpace(start.substr(1)).starts_with('{')) {
    return absl::InvalidArgumentError(
        "the manifest is a JSON array; write one object on each line, as "
        "`jq -c '.[]'` does");
  }
  return start.starts_with('{')
             ? ReadJsonManifest(reader, options, visit)
             : ReadCsvManifest(reader, options, visit, exists);
}

absl::Status ExplainMissingName(const absl::Status& missing,
                                std::string_view name,
                                const SheetOptions& options) {
  std::string hint = PathHint(name);
  if (hint.empty() && options.charset.empty() && ReadsOtherwiseInGb2312(name)) {
    hint = "; if the manifest is not UTF-8 but GBK, give --charset gb18030";
  }
  return {missing.code(), MessageOf(missing) + hint};
}

}  // namespace sm4d
