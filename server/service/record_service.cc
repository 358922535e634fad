#include "server/service/record_service.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace sm4d {
namespace {

absl::Status CheckColumn(const ColumnView& column, std::string_view name) {
  const uint64_t sum = std::accumulate(column.lengths.begin(),
                                       column.lengths.end(), uint64_t{0});
  if (sum == column.data.size()) return absl::OkStatus();
  return Error(
      Code::kInvalidArgument,
      "the lengths of the {} add up to {} bytes, but their data has {}", name,
      sum, column.data.size());
}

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
  const size_t contexts = inputs.contexts.lengths.size();
  if (count > kMaxBatchItems) {
    return Error(Code::kResourceExhausted,
                 "the batch has {} items and the limit is {}; split it", count,
                 kMaxBatchItems);
  }
  SM4D_RETURN_IF_ERROR(CheckColumn(inputs.items, "items"));
  SM4D_RETURN_IF_ERROR(CheckColumn(inputs.contexts, "contexts"));
  if (contexts > 1 && contexts != count) {
    return Error(
        Code::kInvalidArgument,
        "the batch has {} items and {} contexts; give none, one, or one "
        "for each",
        count, contexts);
  }

  std::vector<RecordItem> items(count);
  RecordInputs rest = inputs;
  const auto take = [](ColumnView& column, size_t i) {
    const Bytes taken = column.data.first(column.lengths[i]);
    column.data = column.data.subspan(taken.size());
    return taken;
  };
  size_t total = 0;
  for (size_t i = 0; i < count; ++i) {
    RecordItem& item = items[i];
    item.input = take(rest.items, i);
    item.context = contexts > 1 ? take(rest.contexts, i) : rest.contexts.data;
    item.status = CheckItem(item, growth);
    if (item.status.ok())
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
  const bool one_key = key_indexes.empty() && key_names.size() == 1;
  const auto named = [&](uint32_t index) { return index < key_names.size(); };
  if (key_names.size() > kMaxBatchItems ||
      (!one_key && (key_indexes.size() != items.size() ||
                    !std::ranges::all_of(key_indexes, named)))) {
    return Error(Code::kInvalidArgument,
                 "the batch has {} items, {} keys and {} key indexes; give one "
                 "key, or for each item an index into the keys",
                 items.size(), key_names.size(), key_indexes.size());
  }
  std::vector<absl::StatusOr<KeyLease>> keys;
  keys.reserve(key_names.size());
  for (const std::string_view name : key_names) {
    keys.push_back(access.LeaseToEncrypt(name));
  }
  for (size_t i = 0; i < items.size(); ++i) {
    Grant(items[i], keys[one_key ? 0 : key_indexes[i]]);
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
                            Reply<RecordResults> reply) {
  auto batch = SealingBatch(keys_.AccessFor(call.caller), key_names,
                            key_indexes, inputs);
  Submit(std::move(call), std::move(batch), std::move(reply));
}

void RecordService::Decrypt(Call call, const RecordInputs& inputs,
                            Reply<RecordResults> reply) {
  auto batch = OpeningBatch(keys_.AccessFor(call.caller), inputs);
  Submit(std::move(call), std::move(batch), std::move(reply));
}

void RecordService::Submit(Call call,
                           absl::StatusOr<std::shared_ptr<RecordBatch>> batch,
                           Reply<RecordResults> reply) {
  if (!batch.ok()) {
    reply(batch.status());
    return;
  }
  (*batch)->urgency = std::move(call.urgency);
  batcher_.Submit(*batch, [ran = *batch, reply = std::move(reply)](
                              const absl::Status& status) mutable {
    if (status.ok()) {
      reply(ran->TakeResults());
    } else {
      reply(status);
    }
  });
}

}  // namespace sm4d
