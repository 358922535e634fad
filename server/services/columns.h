// Checking and reading the columns that a batch of items comes in.

#ifndef SERVER_SERVICES_COLUMNS_H_
#define SERVER_SERVICES_COLUMNS_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "common/base/bytes.h"
#include "common/base/status.h"

namespace sm4d {

// Byte strings laid end to end, as a caller sent them: not yet checked.
struct ColumnView {
  Bytes data;
  std::span<const uint32_t> lengths;
};

// Gives each item's part of a column, in order.
class ColumnReader {
 public:
  // For the column that says how many items there are.
  static absl::StatusOr<ColumnReader> OfItems(const ColumnView& column);
  // For one that has nothing, one entry for all `items`, or one for each.
  // `name` is a plural, for errors.
  static absl::StatusOr<ColumnReader> Beside(size_t items,
                                             const ColumnView& column,
                                             std::string_view name);

  Bytes Next();

 private:
  explicit ColumnReader(const ColumnView& column) : rest_(column) {}

  ColumnView rest_;
};

// Accepts an index into the `keys` for each item, or none if there is one key.
absl::Status CheckKeyIndexes(size_t items, size_t keys,
                             std::span<const uint32_t> indexes);

}  // namespace sm4d

#endif  // SERVER_SERVICES_COLUMNS_H_
