// What a manifest's headings and cells mean, in either format.

#ifndef SERVER_JOBS_MANIFEST_ROW_H_
#define SERVER_JOBS_MANIFEST_ROW_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/status.h"
#include "server/jobs/entry.h"
#include "server/jobs/manifest_columns.h"

namespace sm4d {

// Its errors are worded to follow "line N of the manifest".
class ManifestLayout {
 public:
  // Headings that mean nothing here are passed over.
  static absl::StatusOr<ManifestLayout> Of(
      std::span<const std::string> headings);

  bool has_names() const;
  bool Reads(size_t place) const { return fields_[place].has_value(); }

  // There is a cell for each heading, which is absent if it says nothing.
  absl::StatusOr<JobEntry> EntryOf(
      std::span<std::optional<std::string>> cells) const;

 private:
  struct Field {
    bool operator==(const Field&) const = default;

    ManifestColumn column;
    bool is_hex;
  };

  static std::optional<Field> FieldHeaded(std::string_view heading);

  std::vector<std::optional<Field>> fields_;
};

}  // namespace sm4d

#endif  // SERVER_JOBS_MANIFEST_ROW_H_
