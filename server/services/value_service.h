// The values of database columns: records, FF1 text and MACs.

#ifndef SERVER_SERVICES_VALUE_SERVICE_H_
#define SERVER_SERVICES_VALUE_SERVICE_H_

#include <absl/functional/function_ref.h>

#include <optional>
#include <string_view>
#include <vector>

#include "server/engine/thread_pool.h"
#include "server/services/record_service.h"

namespace sm4d {

// values.proto describes the fields.
struct ValueKey {
  KeyChoice choice;
  std::string_view alphabet;
  uint32_t keep_prefix = 0;
  uint32_t keep_suffix = 0;
  uint32_t mac_length = 0;
};

struct SearchTerms {
  std::vector<uint32_t> versions;
  BatchResults terms;
};

// The reply is an error only if the call as a whole is refused. All that a
// request borrows must stay valid until then.
class ValueService {
 public:
  // Hears the key's purpose, before the reply.
  using Tell = absl::FunctionRef<void(Purpose)>;

  ValueService(const KeyService& keys, RecordService& records,
               const sm4::Backend& backend, ThreadPool& threads)
      : keys_(keys), records_(records), backend_(backend), threads_(threads) {}

  void Crypt(Call call, Direction direction, const ValueKey& key,
             const RecordInputs& inputs, Tell tell, Reply<BatchResults> reply);

  void Mac(const Call& call, const ValueKey& key, const ColumnView& values,
           Reply<BatchResults> reply);
  // A good item's result is one byte: 1 if its MAC matches, and else 0.
  void Verify(const Call& call, const ValueKey& key, const ColumnView& values,
              const ColumnView& macs, Reply<BatchResults> reply);

  void Search(const Call& call, const ValueKey& key, std::optional<Bytes> value,
              Bytes context, Tell tell, Reply<SearchTerms> reply);

 private:
  struct Work;

  void Run(const Call& call, absl::StatusOr<Work> work,
           Reply<BatchResults> reply);

  const KeyService& keys_;
  RecordService& records_;
  const sm4::Backend& backend_;
  ThreadPool& threads_;
};

}  // namespace sm4d

#endif  // SERVER_SERVICES_VALUE_SERVICE_H_
