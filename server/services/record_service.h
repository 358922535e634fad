// Encrypting, decrypting and rewrapping records. One record is a batch of one.

#ifndef SERVER_SERVICES_RECORD_SERVICE_H_
#define SERVER_SERVICES_RECORD_SERVICE_H_

#include <span>
#include <string_view>
#include <vector>

#include "common/format/record.h"
#include "server/engine/batcher.h"
#include "server/services/columns.h"
#include "server/services/key_service.h"

namespace sm4d {

struct RecordInputs {
  ColumnView items;
  // None, one for all the items, or one for each.
  ColumnView contexts;
};

absl::StatusOr<std::vector<RecordItem>> SplitColumns(
    const RecordInputs& inputs);
// `growth` is how much longer than its input an item's record is.
absl::Status CheckRecordItem(const RecordItem& item, size_t growth);

// records.proto describes the fields.
struct DataKeyRequest {
  std::string_view key;
  Bytes context;
  uint32_t key_bytes = 0;
  uint32_t count = 0;
  bool without_plaintext = false;

  Operation operation() const {
    return without_plaintext ? Operation::kWrappedDataKey : Operation::kDataKey;
  }
};

struct DataKeys {
  // Laid end to end. Empty if they were not asked for.
  SecretBytes plaintexts;
  BatchResults records;
};

// The reply is an error only if the call as a whole is refused. Of what a
// request borrows, only the columns' data must stay valid until then.
class RecordService {
 public:
  RecordService(const KeyService& keys, Batcher& batcher)
      : keys_(keys), batcher_(batcher) {}

  // `key_indexes` may be empty if there is one name.
  void Encrypt(Call call, std::span<const std::string_view> key_names,
               std::span<const uint32_t> key_indexes,
               const RecordInputs& inputs, Reply<BatchResults> reply);

  // With `only_key`, the records of other keys fail.
  void Decrypt(Call call, const RecordInputs& inputs, Reply<BatchResults> reply,
               std::string_view only_key = {});

  // An empty name stands for each record's own key.
  void Rewrap(Call call, std::span<const std::string_view> key_names,
              std::span<const uint32_t> key_indexes, const RecordInputs& inputs,
              Reply<BatchResults> reply);

  void GenerateDataKeys(Call call, const DataKeyRequest& request,
                        Reply<DataKeys> reply);

 private:
  void Submit(Call call, absl::StatusOr<RecordJobs> jobs,
              Reply<BatchResults> reply);

  const KeyService& keys_;
  Batcher& batcher_;
};

}  // namespace sm4d

#endif  // SERVER_SERVICES_RECORD_SERVICE_H_
