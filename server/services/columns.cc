#include "server/services/columns.h"

#include <algorithm>
#include <numeric>

#include "common/base/limits.h"

namespace sm4d {

absl::StatusOr<ColumnReader> ColumnReader::OfItems(const ColumnView& column) {
  const size_t count = column.lengths.size();
  if (count > kMaxBatchItems) {
    return Error(Code::kResourceExhausted,
                 "the batch has {} items and the limit is {}; split it", count,
                 kMaxBatchItems);
  }
  return Beside(count, column, "items");
}

absl::StatusOr<ColumnReader> ColumnReader::Beside(size_t items,
                                                  const ColumnView& column,
                                                  std::string_view name) {
  const uint64_t sum = std::accumulate(column.lengths.begin(),
                                       column.lengths.end(), uint64_t{0});
  if (sum != column.data.size()) {
    return Error(
        Code::kInvalidArgument,
        "the lengths of the {} add up to {} bytes, but their data has {}", name,
        sum, column.data.size());
  }
  const size_t count = column.lengths.size();
  if (count > 1 && count != items) {
    return Error(Code::kInvalidArgument,
                 "the batch has {} items and {} {}; give none, one, or one for "
                 "each",
                 items, count, name);
  }
  return ColumnReader(column);
}

// The last entry stays, so a lone one serves every item.
Bytes ColumnReader::Next() {
  if (rest_.lengths.size() <= 1) return rest_.data;
  const Bytes next = rest_.data.first(rest_.lengths[0]);
  rest_ = {rest_.data.subspan(next.size()), rest_.lengths.subspan(1)};
  return next;
}

absl::Status CheckKeyIndexes(size_t items, size_t keys,
                             std::span<const uint32_t> indexes) {
  if (keys == 1 && indexes.empty()) return absl::OkStatus();
  const auto named = [keys](uint32_t index) { return index < keys; };
  if (keys <= kMaxBatchItems && indexes.size() == items &&
      std::ranges::all_of(indexes, named)) {
    return absl::OkStatus();
  }
  return Error(Code::kInvalidArgument,
               "the batch has {} items, {} keys and {} key indexes; give one "
               "key, or for each item an index into the keys",
               items, keys, indexes.size());
}

}  // namespace sm4d
