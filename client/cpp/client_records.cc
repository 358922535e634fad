// The client's calls for records.

#include <map>
#include <utility>

#include "client/cpp/client.h"
#include "client/cpp/connection.h"
#include "common/key_name.h"
#include "common/limits.h"

namespace sm4d {
namespace {

using Records = v1::RecordService::Stub;

// What an item counts towards kMaxBatchBytes.
size_t WeightOf(const ValueToEncrypt& item) {
  return item.plaintext.size() + kRecordOverhead + item.context.size();
}
size_t WeightOf(const RecordToDecrypt& item) {
  return item.record.size() + item.context.size();
}

void Append(std::string_view bytes, v1::Column& column) {
  column.mutable_data()->append(bytes);
  column.add_lengths(bytes.size());
}

absl::StatusOr<ItemResults> Unpack(size_t count, const v1::Column& column,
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

// Gives `send` the items in batches that fit the limits. An item that could
// sink its batch goes to `send_alone`, and fails there with its own cause.
template <typename Item>
absl::StatusOr<ItemResults> InBatches(std::span<const Item> items,
                                      const auto& sendable, const auto& send,
                                      const auto& send_alone) {
  ItemResults results;
  results.reserve(items.size());
  while (!items.empty()) {
    size_t count = 0;
    size_t room = kMaxBatchBytes;
    while (count < std::min(items.size(), kMaxBatchItems) &&
           WeightOf(items[count]) <= room && sendable(items[count])) {
      room -= WeightOf(items[count++]);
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

// Spares sending what the daemon would refuse, or gRPC with a vaguer message.
absl::Status CheckFitsOneCall(size_t bytes) {
  if (bytes <= kMaxBatchBytes) return absl::OkStatus();
  return Error(
      Code::kResourceExhausted,
      "the input and context have {} bytes and the limit for a record's "
      "value is {}; stream larger ones with EncryptObject and "
      "DecryptObject",
      bytes, kMaxValueBytes);
}

}  // namespace

absl::StatusOr<std::string> Client::EncryptRecord(
    std::string_view key, std::string_view plaintext,
    std::string_view context) const {
  SM4D_RETURN_IF_ERROR(CheckFitsOneCall(plaintext.size() + context.size()));
  v1::EncryptRecordRequest request;
  SM4D_ASSIGN_OR_RETURN(*request.mutable_key(), NameForWire(key));
  request.mutable_plaintext()->assign(plaintext);
  request.mutable_context()->assign(context);
  SM4D_ASSIGN_OR_RETURN(auto response,
                        connection_->Call(&Records::EncryptRecord, request));
  return std::move(*response.mutable_record());
}

absl::StatusOr<std::string> Client::DecryptRecord(
    std::string_view record, std::string_view context) const {
  SM4D_RETURN_IF_ERROR(CheckFitsOneCall(record.size() + context.size()));
  v1::DecryptRecordRequest request;
  request.mutable_record()->assign(record);
  request.mutable_context()->assign(context);
  SM4D_ASSIGN_OR_RETURN(auto response,
                        connection_->Call(&Records::DecryptRecord, request));
  return std::move(*response.mutable_plaintext());
}

absl::StatusOr<ItemResults> Client::EncryptRecords(
    std::span<const ValueToEncrypt> items) const {
  const auto send = [this](std::span<const ValueToEncrypt> batch)
      -> absl::StatusOr<ItemResults> {
    v1::EncryptRecordsRequest request;
    std::map<std::string_view, uint32_t> indexes;
    for (const ValueToEncrypt& item : batch) {
      const auto [entry, is_new] =
          indexes.try_emplace(item.key, indexes.size());
      if (is_new) request.add_keys(std::string(item.key));
      request.add_key_indexes(entry->second);
      Append(item.plaintext, *request.mutable_plaintexts());
      Append(item.context, *request.mutable_contexts());
    }
    SM4D_ASSIGN_OR_RETURN(const auto response,
                          connection_->Call(&Records::EncryptRecords, request));
    return Unpack(batch.size(), response.records(), response.statuses());
  };
  return InBatches(
      items,
      [](const ValueToEncrypt& item) { return CheckKeyName(item.key).ok(); },
      send,
      [this](const ValueToEncrypt& item) {
        return EncryptRecord(item.key, item.plaintext, item.context);
      });
}

absl::StatusOr<ItemResults> Client::DecryptRecords(
    std::span<const RecordToDecrypt> items) const {
  const auto send = [this](std::span<const RecordToDecrypt> batch)
      -> absl::StatusOr<ItemResults> {
    v1::DecryptRecordsRequest request;
    for (const RecordToDecrypt& item : batch) {
      Append(item.record, *request.mutable_records());
      Append(item.context, *request.mutable_contexts());
    }
    SM4D_ASSIGN_OR_RETURN(const auto response,
                          connection_->Call(&Records::DecryptRecords, request));
    return Unpack(batch.size(), response.plaintexts(), response.statuses());
  };
  return InBatches(
      items, [](const RecordToDecrypt&) { return true; }, send,
      [this](const RecordToDecrypt& item) {
        return DecryptRecord(item.record, item.context);
      });
}

}  // namespace sm4d
