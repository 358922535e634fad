// What the headings of a sheet mean.

#ifndef COMMON_TEXT_HEADINGS_H_
#define COMMON_TEXT_HEADINGS_H_

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/status.h"
#include "common/text/sheet_options.h"

namespace sm4d {

// One thing that a column can hold.
struct SheetRole {
  // Its usual heading.
  std::string_view name;
  // Its other headings, parted by spaces.
  std::string_view aliases;
  // Whether it says what a row is about. A sheet needs one such column.
  bool identifies_row = false;
};

// Headings match exactly, but for ASCII case, spaces, _ and -. A supposed
// heading may be a key, so an error repeats only those that cannot be.
class Headings {
 public:
  // The role of a column that is left out, and of one with an empty heading.
  static constexpr size_t kIgnored = SIZE_MAX;
  static constexpr size_t kUnheaded = SIZE_MAX - 1;

  // `roles` must outlive the result.
  static absl::StatusOr<Headings> Make(std::span<const SheetRole> roles,
                                       const SheetOptions& options);

  // Its place among the roles, or one of the two above, if it is understood.
  std::optional<size_t> RoleOf(std::string_view heading) const;
  bool IdentifiesRow(std::string_view heading) const;

  // Whether all are understood, and one identifies the rows.
  bool AreComplete(std::span<const std::string_view> headings) const;
  // The role of each. Fails unless they are complete, and no two mean the same.
  absl::StatusOr<std::vector<size_t>> RolesOf(
      std::span<const std::string_view> headings) const;

 private:
  explicit Headings(std::span<const SheetRole> roles) : roles_(roles) {}

  std::string RoleList() const;
  absl::Status Incomplete(std::span<const std::string_view> headings) const;

  std::span<const SheetRole> roles_;
  std::map<SecretBytes, size_t> known_;
};

}  // namespace sm4d

#endif  // COMMON_TEXT_HEADINGS_H_
