// Between the messages of a batch and the services' views of them.

#ifndef SERVER_API_GRPC_COLUMNS_H_
#define SERVER_API_GRPC_COLUMNS_H_

#include <algorithm>
#include <span>
#include <utility>

#include "common/format/record.h"
#include "server/api/grpc/calls.h"
#include "server/services/columns.h"
#include "sm4d/v1/records.pb.h"

namespace sm4d {

template <typename Number>
std::span<const Number> ViewOf(
    const google::protobuf::RepeatedField<Number>& numbers) {
  return {numbers.data(), static_cast<size_t>(numbers.size())};
}

inline ColumnView ViewOf(const v1::Column& column) {
  return {AsBytes(column.data()), ViewOf(column.lengths())};
}

// Before ServeUnary. However short, an item has a Job and a result, and its own
// copy of what all of them share.
inline void ExpectItems(Context* context, const v1::Column& items,
                        const v1::Column& shared) {
  constexpr size_t kBytesOfItem = 400;
  const size_t count = std::min<size_t>(items.lengths_size(), kMaxBatchItems);
  const size_t copies =
      shared.lengths_size() == 1 ? count * shared.data().size() : 0;
  Door::Of(context).Expect(count * kBytesOfItem +
                           std::min(copies, kMaxBatchBytes));
}

// For an item that failed. `statuses` has a code for it already.
inline void SetFailure(int index, const absl::Status& failure,
                       v1::ItemStatuses& statuses, Receipt& receipt) {
  statuses.set_codes(index, failure.raw_code());
  if (receipt.NoteFailedItem(failure) > kMaxBatchErrorMessages) return;
  v1::ItemError& error = *statuses.add_errors();
  error.set_index(index);
  error.set_message(MessageOf(failure));
}

// A Reply that ends the call, with each item's output and status.
inline Reply<BatchResults> FillingAll(Door& door, v1::Column* column,
                                      v1::ItemStatuses* statuses) {
  return door.Finishing<BatchResults>(
      [=, &receipt = door.receipt()](BatchResults results) {
        receipt.items = results.statuses.size();
        receipt.bytes_out = results.data.size();
        column->set_data(std::move(results.data));
        column->mutable_lengths()->Add(results.lengths.begin(),
                                       results.lengths.end());
        const int count = column->lengths_size();
        statuses->mutable_codes()->Reserve(count);
        std::fill_n(statuses->mutable_codes()->AddNAlreadyReserved(count),
                    count, 0);
        for (int i = 0; i < count; ++i) {
          const absl::Status& status = results.statuses[i];
          if (!status.ok()) SetFailure(i, status, *statuses, receipt);
        }
        return absl::OkStatus();
      });
}

}  // namespace sm4d

#endif  // SERVER_API_GRPC_COLUMNS_H_
