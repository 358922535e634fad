#include "server/services/record_service.h"

#include <bit>
#include <map>
#include <utility>

#include "common/format/primitives.h"

namespace sm4d {
namespace {

constexpr size_t kMaxDataKeys = 1000;

class RecordBatch : public Batch {
 public:
  explicit RecordBatch(RecordJobs records) : records_(std::move(records)) {
    jobs.swap(records_.jobs());
  }

  BatchResults TakeResult() {
    jobs.swap(records_.jobs());
    return records_.TakeResults();
  }

 private:
  RecordJobs records_;
};

absl::StatusOr<std::vector<RecordItem>> SplitIntoItems(
    const RecordInputs& inputs, size_t growth) {
  SM4D_ASSIGN_OR_RETURN(std::vector<RecordItem> items, SplitColumns(inputs));
  size_t total = 0;
  for (RecordItem& item : items) {
    if (item.input.size() + item.context.size() > kMaxContextBytes) {
      item.status = CheckRecordItem(item, growth);
      if (!item.status.ok()) continue;
    }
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

using Lease = absl::StatusOr<KeyLease>;

// Gives each good item the key of its group. `group_of` says which that is, and
// `lease` is called once for each group, with how many items it has.
template <typename Group>
void LeaseKeys(std::span<RecordItem> items, const auto& group_of,
               const auto& lease) {
  struct Shared {
    size_t uses = 0;
    Lease key;
  };
  std::map<Group, Shared> groups;
  std::vector<Shared*> shared_by(items.size());
  auto last = groups.end();
  for (size_t i = 0; i < items.size(); ++i) {
    if (!items[i].status.ok()) continue;
    const Group group = group_of(i);
    if (last == groups.end() || last->first != group) {
      last = groups.try_emplace(group).first;
    }
    shared_by[i] = &last->second;
    ++last->second.uses;
  }
  for (auto& [group, shared] : groups) shared.key = lease(group, shared.uses);
  for (size_t i = 0; i < items.size(); ++i) {
    if (shared_by[i] == nullptr) continue;
    auto& [uses, key] = *shared_by[i];
    if (!key.ok()) {
      items[i].status = key.status();
    } else if (--uses == 0) {
      items[i].key = *std::move(key);
    } else {
      // The items stay together, so the last of a group holds the lease for
      // all.
      items[i].key = KeyLease(KeyLease(), key->get());
    }
  }
}

uint32_t IndexAt(std::span<const uint32_t> key_indexes, size_t item) {
  return key_indexes.empty() ? 0 : key_indexes[item];
}

absl::StatusOr<RecordJobs> SealingJobs(
    const KeyAccess& access, std::span<const std::string_view> key_names,
    std::span<const uint32_t> key_indexes, const RecordInputs& inputs) {
  SM4D_ASSIGN_OR_RETURN(std::vector<RecordItem> items,
                        SplitIntoItems(inputs, kRecordOverhead));
  SM4D_RETURN_IF_ERROR(
      CheckKeyIndexes(items.size(), key_names.size(), key_indexes));
  LeaseKeys<uint32_t>(
      items, [&](size_t i) { return IndexAt(key_indexes, i); },
      [&](uint32_t index, size_t uses) {
        return access.LeaseToEncrypt(key_names[index], uses);
      });
  return RecordJobs::Sealing(RecordType::kValue, std::move(items));
}

absl::StatusOr<std::vector<RecordItem>> ItemsToOpen(
    const KeyAccess& access, const RecordInputs& inputs, Operation operation,
    std::string_view only_key = {}) {
  SM4D_ASSIGN_OR_RETURN(std::vector<RecordItem> items,
                        SplitIntoItems(inputs, 0));
  std::vector<uint64_t> ids(items.size());
  for (size_t i = 0; i < items.size(); ++i) {
    const auto id = KeyIdOfValue(items[i].input);
    items[i].status.Update(id.status());
    if (id.ok()) ids[i] = std::bit_cast<uint64_t>(*id);
  }
  LeaseKeys<uint64_t>(
      items, [&](size_t i) { return ids[i]; },
      [&](uint64_t id, size_t uses) -> Lease {
        const auto key =
            only_key.empty()
                ? std::nullopt
                : access.Identify(std::bit_cast<KeyId>(id), operation);
        if (key && key->first != only_key) {
          return Error(Code::kInvalidArgument,
                       "the record is under key {}, not {}", Quoted(key->first),
                       Quoted(only_key));
        }
        return access.LeaseToDecrypt(std::bit_cast<KeyId>(id), uses, operation);
      });
  return items;
}

// The same items, under the keys that they move to. Their inputs are yet to be
// replaced. An item that cannot be sealed is not opened either.
std::vector<RecordItem> ItemsToReseal(
    const KeyAccess& access, std::span<const std::string_view> key_names,
    std::span<const uint32_t> key_indexes, std::span<RecordItem> opening) {
  std::vector<RecordItem> sealing(opening.begin(), opening.end());
  using Target = std::pair<std::string_view, KeyId>;
  LeaseKeys<Target>(
      sealing,
      [&](size_t i) {
        const std::string_view name = key_names[IndexAt(key_indexes, i)];
        return Target(name, name.empty() ? opening[i].key->id : KeyId());
      },
      [&](const Target& target, size_t uses) {
        const auto& [name, id] = target;
        return name.empty()
                   ? access.LeaseNewestOf(id, uses, Operation::kRewrap)
                   : access.LeaseToEncrypt(name, uses, Operation::kRewrap);
      });
  for (size_t i = 0; i < opening.size(); ++i) {
    opening[i].status = sealing[i].status;
  }
  return sealing;
}

// Fills `keys` with random ones, which the Jobs borrow.
absl::StatusOr<RecordJobs> DataKeyJobs(const KeyAccess& access,
                                       const DataKeyRequest& request,
                                       SecretBytes& keys) {
  const size_t size = request.key_bytes == 0 ? 16 : request.key_bytes;
  const size_t count = std::max<size_t>(request.count, 1);
  if (size != 16 && size != 24 && size != 32 && size != 64) {
    return Error(Code::kInvalidArgument,
                 "a data key has 16, 24, 32 or 64 bytes, not {}", size);
  }
  SM4D_RETURN_IF_ERROR(CheckContext(request.context));
  if (count > kMaxDataKeys || count * request.context.size() > kMaxBatchBytes) {
    return Error(Code::kResourceExhausted,
                 "the limit is {} data keys a call, and {} bytes of their "
                 "contexts together; ask for fewer",
                 kMaxDataKeys, kMaxBatchBytes);
  }
  SM4D_ASSIGN_OR_RETURN(
      const KeyLease key,
      access.LeaseToEncrypt(request.key, count, request.operation()));
  SM4D_ASSIGN_OR_RETURN(keys, RandomKey(count * size));
  std::vector<RecordItem> items(count,
                                {.key = key, .context = request.context});
  for (size_t i = 0; i < count; ++i) {
    items[i].input = Bytes(keys).subspan(i * size, size);
  }
  return RecordJobs::Sealing(RecordType::kValue, std::move(items));
}

}  // namespace

absl::StatusOr<std::vector<RecordItem>> SplitColumns(
    const RecordInputs& inputs) {
  const size_t count = inputs.items.lengths.size();
  SM4D_ASSIGN_OR_RETURN(auto values, ColumnReader::OfItems(inputs.items));
  SM4D_ASSIGN_OR_RETURN(
      auto contexts, ColumnReader::Beside(count, inputs.contexts, "contexts"));
  std::vector<RecordItem> items(count);
  for (RecordItem& item : items) {
    item.input = values.Next();
    item.context = contexts.Next();
  }
  return items;
}

absl::Status CheckRecordItem(const RecordItem& item, size_t growth) {
  if (item.input.size() + growth > kMaxValueBytes + kRecordOverhead) {
    return Error(Code::kResourceExhausted,
                 "the input has {} bytes and the limit for a record's value is "
                 "{}; stream larger ones with EncryptObject and DecryptObject",
                 item.input.size(), kMaxValueBytes);
  }
  return CheckContext(item.context);
}

void RecordService::Encrypt(Call call,
                            std::span<const std::string_view> key_names,
                            std::span<const uint32_t> key_indexes,
                            const RecordInputs& inputs,
                            Reply<BatchResults> reply) {
  auto jobs = SealingJobs(keys_.AccessFor(call).ForRecords(), key_names,
                          key_indexes, inputs);
  Submit(std::move(call), std::move(jobs), std::move(reply));
}

void RecordService::Decrypt(Call call, const RecordInputs& inputs,
                            Reply<BatchResults> reply,
                            std::string_view only_key) {
  auto items = ItemsToOpen(keys_.AccessFor(call).ForRecords(), inputs,
                           Operation::kDecrypt, only_key);
  if (!items.ok()) return reply(items.status());
  Submit(std::move(call), RecordJobs::Opening(*std::move(items)),
         std::move(reply));
}

void RecordService::Rewrap(Call call,
                           std::span<const std::string_view> key_names,
                           std::span<const uint32_t> key_indexes,
                           const RecordInputs& inputs,
                           Reply<BatchResults> reply) {
  const absl::Status indexed = CheckKeyIndexes(inputs.items.lengths.size(),
                                               key_names.size(), key_indexes);
  if (!indexed.ok()) return reply(indexed);
  const KeyAccess access = keys_.AccessFor(call).ForRecords();
  auto opening = ItemsToOpen(access, inputs, Operation::kRewrap);
  if (!opening.ok()) return reply(opening.status());

  auto reseal = [this, call, reply = std::move(reply),
                 items =
                     ItemsToReseal(access, key_names, key_indexes, *opening)](
                    absl::StatusOr<BatchResults> opened) mutable {
    if (!opened.ok()) return reply(opened.status());
    SecretBytes values(opened->data.begin(), opened->data.end());
    sm4::Wipe(opened->data.data(), opened->data.size());
    for (size_t i = 0, at = 0; i < items.size(); at += opened->lengths[i++]) {
      items[i].status = std::move(opened->statuses[i]);
      items[i].input = Bytes(values).subspan(at, opened->lengths[i]);
    }
    auto jobs = RecordJobs::Sealing(RecordType::kValue, std::move(items));
    Submit(std::move(call), std::move(jobs),
           [values = std::move(values), reply = std::move(reply)](
               absl::StatusOr<BatchResults> sealed) mutable {
             reply(std::move(sealed));
           });
  };
  Submit(std::move(call), RecordJobs::Opening(*std::move(opening)),
         std::move(reseal));
}

void RecordService::GenerateDataKeys(Call call, const DataKeyRequest& request,
                                     Reply<DataKeys> reply) {
  SecretBytes keys;
  auto jobs = DataKeyJobs(keys_.AccessFor(call), request, keys);
  Submit(
      std::move(call), std::move(jobs),
      [keys = std::move(keys), withhold = request.without_plaintext,
       reply = std::move(reply)](absl::StatusOr<BatchResults> sealed) mutable {
        absl::Status status = sealed.status();
        if (sealed.ok()) {
          for (const absl::Status& item : sealed->statuses) status.Update(item);
        }
        if (!status.ok()) return reply(status);
        reply(DataKeys{withhold ? SecretBytes() : std::move(keys),
                       *std::move(sealed)});
      });
}

void RecordService::Submit(Call call, absl::StatusOr<RecordJobs> jobs,
                           Reply<BatchResults> reply) {
  if (!jobs.ok()) return reply(jobs.status());
  batcher_.Run(std::make_shared<RecordBatch>(*std::move(jobs)),
               std::move(call.urgency), std::move(reply));
}

}  // namespace sm4d
