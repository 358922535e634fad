#include "server/service/record_service.h"

#include <utility>

#include "server/service/submit.h"

namespace sm4d {
namespace {

absl::Status CheckItem(const RecordItem& item, size_t growth) {
  if (item.input.size() + growth > kMaxValueBytes + kRecordOverhead) {
    return Error(Code::kResourceExhausted,
                 "the input has {} bytes and the limit for a record's value is "
                 "{}; stream larger ones with EncryptObject and DecryptObject",
                 item.input.size(), kMaxValueBytes);
  }
  return CheckContext(item.context);
}

// `growth` is how much longer than its input an item's record is.
absl::StatusOr<std::vector<RecordItem>> SplitIntoItems(
    const RecordInputs& inputs, size_t growth) {
  const size_t count = inputs.items.lengths.size();
  SM4D_ASSIGN_OR_RETURN(auto values, ColumnReader::OfItems(inputs.items));
  SM4D_ASSIGN_OR_RETURN(
      auto contexts, ColumnReader::Beside(count, inputs.contexts, "contexts"));

  std::vector<RecordItem> items(count);
  size_t total = 0;
  for (RecordItem& item : items) {
    item.input = values.Next();
    item.context = contexts.Next();
    item.status = CheckItem(item, growth);
    if (!item.status.ok()) continue;
    total += item.input.size() + growth + item.context.size();
  }
  if (total > kMaxBatchBytes) {
    return Error(Code::kResourceExhausted,
                 "the batch's records and contexts come to {} bytes and the "
                 "limit is {}; split it, or stream with EncryptObject",
                 total, kMaxBatchBytes);
  }
  return items;
}

void Grant(RecordItem& item, const absl::StatusOr<KeyLease>& key) {
  item.status.Update(key.status());
  if (key.ok()) item.key = *key;
}

absl::StatusOr<std::shared_ptr<RecordBatch>> SealingBatch(
    const KeyAccess& access, std::span<const std::string_view> key_names,
    std::span<const uint32_t> key_indexes, const RecordInputs& inputs) {
  SM4D_ASSIGN_OR_RETURN(std::vector<RecordItem> items,
                        SplitIntoItems(inputs, kRecordOverhead));
  SM4D_RETURN_IF_ERROR(
      CheckKeyIndexes(items.size(), key_names.size(), key_indexes));
  std::vector<absl::StatusOr<KeyLease>> keys;
  keys.reserve(key_names.size());
  for (const std::string_view name : key_names) {
    keys.push_back(access.LeaseToEncrypt(name));
  }
  for (size_t i = 0; i < items.size(); ++i) {
    Grant(items[i], keys[key_indexes.empty() ? 0 : key_indexes[i]]);
  }
  return RecordBatch::Sealing(RecordType::kValue, std::move(items));
}

absl::StatusOr<std::shared_ptr<RecordBatch>> OpeningBatch(
    const KeyAccess& access, const RecordInputs& inputs) {
  SM4D_ASSIGN_OR_RETURN(std::vector<RecordItem> items,
                        SplitIntoItems(inputs, 0));
  for (RecordItem& item : items) {
    const absl::StatusOr<KeyId> id =
        KeyIdOfRecord(item.input, RecordType::kValue);
    Grant(item, id.ok() ? access.LeaseToDecrypt(*id) : id.status());
  }
  return RecordBatch::Opening(std::move(items));
}

}  // namespace

void RecordService::Encrypt(Call call,
                            std::span<const std::string_view> key_names,
                            std::span<const uint32_t> key_indexes,
                            const RecordInputs& inputs,
                            Reply<BatchResults> reply) {
  auto batch =
      SealingBatch(keys_.AccessFor(call), key_names, key_indexes, inputs);
  Submit(std::move(call), std::move(batch), std::move(reply));
}

void RecordService::Decrypt(Call call, const RecordInputs& inputs,
                            Reply<BatchResults> reply) {
  auto batch = OpeningBatch(keys_.AccessFor(call), inputs);
  Submit(std::move(call), std::move(batch), std::move(reply));
}

void RecordService::Submit(Call call,
                           absl::StatusOr<std::shared_ptr<RecordBatch>> batch,
                           Reply<BatchResults> reply) {
  if (!batch.ok()) {
    reply(batch.status());
    return;
  }
  SubmitAndReply(batcher_, std::move(call), *batch, std::move(reply));
}

}  // namespace sm4d
