// Packing items into batches that fit the daemon's limits, and unpacking their
// results.

#ifndef CLIENT_CPP_BATCHES_H_
#define CLIENT_CPP_BATCHES_H_

#include <algorithm>
#include <span>
#include <utility>

#include "client/cpp/client.h"
#include "common/base/limits.h"
#include "sm4d/v1/records.pb.h"

namespace sm4d {

// The weight of an item that must go alone.
inline constexpr size_t kUnbatchable = kMaxBatchBytes + 1;

void AppendItem(std::string_view bytes, v1::Column& column);

std::vector<absl::Status> UnpackStatuses(const v1::ItemStatuses& statuses);

// Fails unless the reply has `count` items.
absl::StatusOr<ItemResults> UnpackItems(size_t count, const v1::Column& column,
                                        const v1::ItemStatuses& statuses);

// Gives `send` the items in batches that fit the limits. An item that could
// sink its batch goes to `send_alone`, for its own result.
template <typename Item>
absl::StatusOr<ItemResults> InBatches(std::span<const Item> items,
                                      const auto& weight_of, const auto& send,
                                      const auto& send_alone) {
  ItemResults results;
  results.reserve(items.size());
  while (!items.empty()) {
    size_t count = 0;
    size_t room = kMaxBatchBytes;
    while (count < std::min(items.size(), kMaxBatchItems) &&
           weight_of(items[count]) <= room) {
      room -= weight_of(items[count++]);
    }
    if (count == 0) {
      results.push_back(send_alone(items[count++]));
    } else {
      SM4D_ASSIGN_OR_RETURN(ItemResults batch, send(items.first(count)));
      std::ranges::move(batch, std::back_inserter(results));
    }
    items = items.subspan(count);
  }
  return results;
}

}  // namespace sm4d

#endif  // CLIENT_CPP_BATCHES_H_
