// The client's calls for records.

#include <map>
#include <utility>

#include "client/cpp/batches.h"
#include "client/cpp/client.h"
#include "client/cpp/connection.h"
#include "client/cpp/record_leases.h"
#include "common/base/key_name.h"
#include "common/base/limits.h"
#include "sm4d/v1/records.grpc.pb.h"

namespace sm4d {
namespace {

using Records = v1::RecordService::Stub;

// What an item counts towards kMaxBatchBytes.
size_t WeightOf(const ValueToEncrypt& item) {
  if (!CheckKeyName(item.key).ok()) return kUnbatchable;
  return item.plaintext.size() + kRecordOverhead + item.context.size();
}
size_t WeightOf(const RecordToDecrypt& item) {
  return item.record.size() + item.context.size();
}

size_t WeightOf(const RecordToRewrap& item) {
  if (!item.key.empty() && !CheckKeyName(item.key).ok()) return kUnbatchable;
  return item.record.size() + item.context.size();
}

void NameKeys(const auto& batch, auto& request) {
  std::map<std::string_view, uint32_t> indexes;
  for (const auto& item : batch) {
    const auto [entry, is_new] = indexes.try_emplace(item.key, indexes.size());
    if (is_new) request.add_keys(std::string(item.key));
    request.add_key_indexes(entry->second);
  }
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

absl::StatusOr<std::string> SendOne(Connection& connection,
                                    const ValueToEncrypt& item) {
  SM4D_RETURN_IF_ERROR(
      CheckFitsOneCall(item.plaintext.size() + item.context.size()));
  v1::EncryptRecordRequest request;
  SM4D_ASSIGN_OR_RETURN(*request.mutable_key(), NameForWire(item.key));
  request.mutable_plaintext()->assign(item.plaintext);
  request.mutable_context()->assign(item.context);
  SM4D_ASSIGN_OR_RETURN(auto response,
                        connection.Call(&Records::EncryptRecord, request));
  return std::move(*response.mutable_record());
}

absl::StatusOr<std::string> SendOne(Connection& connection,
                                    const RecordToDecrypt& item) {
  SM4D_RETURN_IF_ERROR(
      CheckFitsOneCall(item.record.size() + item.context.size()));
  v1::DecryptRecordRequest request;
  request.mutable_record()->assign(item.record);
  request.mutable_context()->assign(item.context);
  SM4D_ASSIGN_OR_RETURN(auto response,
                        connection.Call(&Records::DecryptRecord, request));
  return std::move(*response.mutable_plaintext());
}

absl::StatusOr<ItemResults> SendBatch(Connection& connection,
                                      std::span<const ValueToEncrypt> batch) {
  v1::EncryptRecordsRequest request;
  NameKeys(batch, request);
  for (const ValueToEncrypt& item : batch) {
    AppendItem(item.plaintext, *request.mutable_plaintexts());
    AppendItem(item.context, *request.mutable_contexts());
  }
  SM4D_ASSIGN_OR_RETURN(const auto response,
                        connection.Call(&Records::EncryptRecords, request));
  return UnpackItems(batch.size(), response.records(), response.statuses());
}

absl::StatusOr<ItemResults> SendBatch(Connection& connection,
                                      std::span<const RecordToDecrypt> batch) {
  v1::DecryptRecordsRequest request;
  for (const RecordToDecrypt& item : batch) {
    AppendItem(item.record, *request.mutable_records());
    AppendItem(item.context, *request.mutable_contexts());
  }
  SM4D_ASSIGN_OR_RETURN(const auto response,
                        connection.Call(&Records::DecryptRecords, request));
  return UnpackItems(batch.size(), response.plaintexts(), response.statuses());
}

// These two send the daemon what cannot be done here.
template <typename Item>
absl::StatusOr<std::string> CryptOne(RecordLeases& leases,
                                     Connection& connection, const Item& item) {
  SM4D_ASSIGN_OR_RETURN(auto here, leases.Run(std::span(&item, 1)));
  return here[0] ? *std::move(here[0]) : SendOne(connection, item);
}

template <typename Item>
absl::StatusOr<ItemResults> CryptMany(RecordLeases& leases,
                                      Connection& connection,
                                      std::span<const Item> items) {
  const auto send = [&](std::span<const Item> some) {
    return InBatches(
        some, [](const auto& item) { return WeightOf(item); },
        [&](std::span<const Item> batch) {
          return SendBatch(connection, batch);
        },
        [&](const Item& item) { return SendOne(connection, item); });
  };
  SM4D_ASSIGN_OR_RETURN(auto here, leases.Run(items));
  if (std::ranges::none_of(
          here, [](const auto& result) { return result.has_value(); })) {
    return send(items);
  }
  std::vector<Item> left;
  for (size_t i = 0; i < items.size(); ++i) {
    if (!here[i]) left.push_back(items[i]);
  }
  SM4D_ASSIGN_OR_RETURN(ItemResults answers, send(left));
  ItemResults results;
  results.reserve(items.size());
  auto answer = answers.begin();
  for (auto& result : here) {
    results.push_back(std::move(result ? *result : *answer++));
  }
  return results;
}

}  // namespace

absl::StatusOr<std::string> Client::EncryptRecord(
    std::string_view key, std::string_view plaintext,
    std::string_view context) const {
  return CryptOne(*leases_, *connection_,
                  ValueToEncrypt{key, plaintext, context});
}

absl::StatusOr<std::string> Client::DecryptRecord(
    std::string_view record, std::string_view context) const {
  return CryptOne(*leases_, *connection_, RecordToDecrypt{record, context});
}

absl::StatusOr<ItemResults> Client::EncryptRecords(
    std::span<const ValueToEncrypt> items) const {
  return CryptMany(*leases_, *connection_, items);
}

absl::StatusOr<ItemResults> Client::DecryptRecords(
    std::span<const RecordToDecrypt> items) const {
  return CryptMany(*leases_, *connection_, items);
}

absl::StatusOr<std::string> Client::RewrapRecord(
    const RecordToRewrap& item) const {
  SM4D_RETURN_IF_ERROR(
      CheckFitsOneCall(item.record.size() + item.context.size()));
  v1::RewrapRecordRequest request;
  if (!item.key.empty()) {
    SM4D_ASSIGN_OR_RETURN(*request.mutable_key(), NameForWire(item.key));
  }
  request.mutable_record()->assign(item.record);
  request.mutable_context()->assign(item.context);
  SM4D_ASSIGN_OR_RETURN(auto response,
                        connection_->Call(&Records::RewrapRecord, request));
  return std::move(*response.mutable_record());
}

absl::StatusOr<ItemResults> Client::RewrapRecords(
    std::span<const RecordToRewrap> items) const {
  const auto send = [this](std::span<const RecordToRewrap> batch)
      -> absl::StatusOr<ItemResults> {
    v1::RewrapRecordsRequest request;
    NameKeys(batch, request);
    for (const RecordToRewrap& item : batch) {
      AppendItem(item.record, *request.mutable_records());
      AppendItem(item.context, *request.mutable_contexts());
    }
    SM4D_ASSIGN_OR_RETURN(const auto response,
                          connection_->Call(&Records::RewrapRecords, request));
    return UnpackItems(batch.size(), response.records(), response.statuses());
  };
  return InBatches(
      items, [](const auto& item) { return WeightOf(item); }, send,
      [this](const RecordToRewrap& item) { return RewrapRecord(item); });
}

absl::StatusOr<std::vector<DataKey>> Client::GenerateDataKeys(
    std::string_view key, const DataKeyOptions& options) const {
  v1::GenerateDataKeysRequest request;
  SM4D_ASSIGN_OR_RETURN(*request.mutable_key(), NameForWire(key));
  request.mutable_context()->assign(options.context);
  request.set_size_bytes(options.key_bytes);
  request.set_count(options.count);
  request.set_without_plaintext(options.without_plaintext);
  SM4D_ASSIGN_OR_RETURN(auto response,
                        connection_->Call(&Records::GenerateDataKeys, request));
  std::string& plaintexts = *response.mutable_plaintexts()->mutable_data();
  const std::string& records = response.records().data();
  std::vector<DataKey> keys(response.records().lengths_size());
  for (size_t i = 0; i < keys.size(); ++i) {
    const size_t size = plaintexts.size() / keys.size();
    const Bytes bytes = AsBytes(plaintexts).subspan(i * size, size);
    const size_t record_size = records.size() / keys.size();
    keys[i] = {{bytes.begin(), bytes.end()},
               records.substr(i * record_size, record_size)};
  }
  sm4::Wipe(plaintexts.data(), plaintexts.size());
  return keys;
}

}  // namespace sm4d
