#include "client/cpp/batches.h"

#include <map>

namespace sm4d {

void AppendItem(std::string_view bytes, v1::Column& column) {
  column.mutable_data()->append(bytes);
  column.add_lengths(bytes.size());
}

absl::StatusOr<ItemResults> UnpackItems(size_t count, const v1::Column& column,
                                        const v1::ItemStatuses& statuses) {
  std::map<size_t, std::string> messages;
  for (const v1::ItemError& error : statuses.errors()) {
    messages[error.index()] = error.message();
  }
  ItemResults results;
  results.reserve(count);
  std::string_view rest = column.data();
  for (int i = 0; i < std::min(column.lengths_size(), statuses.codes_size()) &&
                  column.lengths(i) <= rest.size();
       ++i) {
    if (statuses.codes(i) == 0) {
      results.emplace_back(std::string(rest.substr(0, column.lengths(i))));
    } else {
      results.emplace_back(absl::Status(
          static_cast<Code>(statuses.codes(i)),
          messages.contains(i) ? messages[i]
                               : "the item failed, as did too many others to "
                                 "describe; send it alone for the cause"));
    }
    rest.remove_prefix(column.lengths(i));
  }
  if (results.size() != count) {
    return Error(Code::kInternal, "the daemon answered {} of {} items",
                 results.size(), count);
  }
  return results;
}

}  // namespace sm4d
