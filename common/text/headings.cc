#include "common/text/headings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "common/base/typing.h"

namespace sm4d {
namespace {

constexpr size_t kMostColumnsNamed = 20;

// No branch or address tells one digit of a key from another.
SecretBytes Folded(std::string_view heading) {
  SecretBytes folded;
  for (const uint8_t c : Trimmed(heading)) {
    if (c == ' ' || c == '_' || c == '-' || c == '\n' || c == '\r') continue;
    folded.push_back(c | ((('A' - 1 - c) & (c - 'Z' - 1)) >> 8 & 0x20));
  }
  return folded;
}

// Whether it could be a key or a part of one, in hex or Base64.
bool MayBeSecret(std::string_view cell) {
  size_t hex_digits = 0;
  size_t run = 0;
  bool has_word = false;
  for (const char c : cell) {
    const bool is_hex = absl::ascii_isxdigit(c);
    hex_digits += is_hex ? 1 : 0;
    run = absl::ascii_isalnum(c) || c == '+' || c == '/' ? run + 1 : 0;
    if (hex_digits >= 16 || run >= 22) return true;
    has_word |= !absl::ascii_isascii(c) ||
                (absl::ascii_isalpha(c) && !is_hex && (c | 0x20) != 'x');
  }
  return !has_word;
}

std::string ColumnText(std::span<const std::string_view> headings,
                       size_t place) {
  if (MayBeSecret(headings[place])) return fmt::format("column {}", place + 1);
  return Quoted(headings[place]);
}

}  // namespace

absl::StatusOr<Headings> Headings::Make(std::span<const SheetRole> roles,
                                        const SheetOptions& options) {
  Headings made(roles);
  made.known_[{}] = kUnheaded;
  for (size_t role = 0; role < roles.size(); ++role) {
    made.known_[Folded(roles[role].name)] = role;
    const std::string aliases(roles[role].aliases);
    for (const auto alias : absl::StrSplit(aliases, ' ', absl::SkipEmpty())) {
      made.known_[Folded({alias.data(), alias.size()})] = role;
    }
  }
  std::map<SecretBytes, size_t> given;
  for (const std::string& heading : options.ignored_columns) {
    given[Folded(heading)] = kIgnored;
  }
  for (const std::string_view column : options.columns) {
    const size_t sign = column.rfind('=');
    const size_t role = made.RoleOf(column.substr(sign + 1)).value_or(kIgnored);
    if (sign == column.npos || role >= roles.size()) {
      return Error(Code::kInvalidArgument,
                   "--column {} is not HEADING=ROLE, where the role is one of "
                   "{}{}",
                   Quoted(column), made.RoleList(),
                   sign == column.npos ? PunctuationHint(column) : "");
    }
    const std::string_view heading = column.substr(0, sign);
    if (given.emplace(Folded(heading), role).first->second != role) {
      return Error(
          Code::kInvalidArgument,
          "--column and --ignore-column say two things of {}; keep one",
          Quoted(heading));
    }
  }
  // The user's word prevails.
  given.merge(made.known_);
  made.known_ = std::move(given);
  return made;
}

std::string Headings::RoleList() const {
  return absl::StrJoin(roles_, ", ", [](std::string* out, const auto& role) {
    *out += role.name;
  });
}

std::optional<size_t> Headings::RoleOf(std::string_view heading) const {
  const SecretBytes folded = Folded(heading);
  // Lengths are compared first, so a key's digits steer nothing.
  const auto found = std::ranges::find_if(
      known_, [&folded](const auto& known) { return known.first == folded; });
  if (found == known_.end()) return std::nullopt;
  return found->second;
}

bool Headings::IdentifiesRow(std::string_view heading) const {
  const size_t role = RoleOf(heading).value_or(kIgnored);
  return role < roles_.size() && roles_[role].identifies_row;
}

bool Headings::AreComplete(std::span<const std::string_view> headings) const {
  return std::ranges::all_of(
             headings, [this](auto one) { return RoleOf(one).has_value(); }) &&
         std::ranges::any_of(headings,
                             [this](auto one) { return IdentifiesRow(one); });
}

absl::Status Headings::Incomplete(
    std::span<const std::string_view> headings) const {
  std::vector<std::string> unknown;
  std::string hint;
  bool identifies = false;
  for (size_t place = 0; place < headings.size(); ++place) {
    identifies |= IdentifiesRow(headings[place]);
    if (RoleOf(headings[place]) || unknown.size() > kMostColumnsNamed) continue;
    unknown.push_back(unknown.size() < kMostColumnsNamed
                          ? ColumnText(headings, place)
                          : "more");
    if (hint.empty()) hint = PunctuationHint(headings[place]);
  }
  const std::string missing =
      identifies ? ""
                 : fmt::format("there is no column headed {}{}", roles_[0].name,
                               unknown.empty() ? "" : ", and ");
  if (unknown.empty()) return absl::InvalidArgumentError(missing);
  return Error(Code::kInvalidArgument,
               "{}{} {} not understood{}; give a column its role with --column "
               "HEADING=ROLE, or leave it out with --ignore-column HEADING; "
               "the roles, which serve as headings, are {}",
               missing, absl::StrJoin(unknown, ", "),
               unknown.size() == 1 ? "is" : "are", hint, RoleList());
}

absl::StatusOr<std::vector<size_t>> Headings::RolesOf(
    std::span<const std::string_view> headings) const {
  if (!AreComplete(headings)) return Incomplete(headings);
  std::vector<size_t> roles;
  for (const std::string_view heading : headings) {
    const size_t role = RoleOf(heading).value_or(kIgnored);
    const auto twin =
        role < roles_.size() ? std::ranges::find(roles, role) : roles.end();
    if (twin != roles.end()) {
      return Error(Code::kInvalidArgument,
                   "both {} and {} stand for {}; rename one, or leave it out "
                   "with --ignore-column",
                   ColumnText(headings, twin - roles.begin()),
                   ColumnText(headings, roles.size()), roles_[role].name);
    }
    roles.push_back(role);
  }
  return roles;
}

}  // namespace sm4d
