#include "client/cpp/batches.h"

#include <map>

namespace sm4d {

void AppendItem(std::string_view bytes, v1::Column& column) {
  column.mutable_data()->append(bytes);
  column.add_lengths(bytes.size());
}

std::vector<absl::Status> UnpackStatuses(const v1::ItemStatuses& statuses) {
  std::map<size_t, std::string> messages;
  for (const v1::ItemError& error : statuses.errors()) {
    messages[error.index()] = error.message();
  }
  std::vector<absl::Status> unpacked(statuses.codes_size());
  for (int i = 0; i < statuses.codes_size(); ++i) {
    if (statuses.codes(i) == 0) continue;
    unpacked[i] = absl::Status(
        static_cast<Code>(statuses.codes(i)),
        messages.contains(i) ? messages[i]
                             : "the item failed, as did too many others to "
                               "describe; send it alone for the cause");
  }
  return unpacked;
}

absl::StatusOr<ItemResults> UnpackItems(size_t count, const v1::Column& column,
                                        const v1::ItemStatuses& statuses) {
  const std::vector<absl::Status> unpacked = UnpackStatuses(statuses);
  ItemResults results;
  results.reserve(count);
  std::string_view rest = column.data();
  for (int i = 0; i < std::min(column.lengths_size(), statuses.codes_size()) &&
                  column.lengths(i) <= rest.size();
       ++i) {
    if (unpacked[i].ok()) {
      results.emplace_back(std::string(rest.substr(0, column.lengths(i))));
    } else {
      results.emplace_back(unpacked[i]);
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
