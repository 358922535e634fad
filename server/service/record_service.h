// Encrypting and decrypting records. One record is a batch of one.

#ifndef SERVER_SERVICE_RECORD_SERVICE_H_
#define SERVER_SERVICE_RECORD_SERVICE_H_

#include <span>
#include <string_view>
#include <vector>

#include "server/engine/batcher.h"
#include "server/format/record.h"
#include "server/service/columns.h"
#include "server/service/key_service.h"

namespace sm4d {

struct RecordInputs {
  ColumnView items;
  // None, one for all the items, or one for each.
  ColumnView contexts;
};

// The reply is an error only if the call as a whole is refused.
class RecordService {
 public:
  RecordService(const KeyService& keys, Batcher& batcher)
      : keys_(keys), batcher_(batcher) {}

  // `key_indexes` may be empty if there is one name.
  void Encrypt(Call call, std::span<const std::string_view> key_names,
               std::span<const uint32_t> key_indexes,
               const RecordInputs& inputs, Reply<BatchResults> reply);

  void Decrypt(Call call, const RecordInputs& inputs,
               Reply<BatchResults> reply);

 private:
  void Submit(Call call, absl::StatusOr<std::shared_ptr<RecordBatch>> batch,
              Reply<BatchResults> reply);

  const KeyService& keys_;
  Batcher& batcher_;
};

}  // namespace sm4d

#endif  // SERVER_SERVICE_RECORD_SERVICE_H_
