// Handing clients derived keys, so that they can run the cipher themselves.

#ifndef SERVER_SERVICES_CLIENT_KEY_SERVICE_H_
#define SERVER_SERVICES_CLIENT_KEY_SERVICE_H_

#include <string>
#include <vector>

#include "server/services/key_service.h"
#include "sm4/backend.h"

namespace sm4d {

inline constexpr size_t kMaxClientKeys = 10'000;
inline constexpr uint32_t kRecordLeaseSeconds = 300;
inline constexpr uint32_t kRecordsOfLease = 1 << 20;

// client_keys.proto describes all of these.
enum class ClientKeyKind : uint8_t {
  kNewObject,
  kObject,
  kNewRecords,
  kRecords,
  kDisk
};

constexpr Operation OperationFor(ClientKeyKind kind) {
  return kind == ClientKeyKind::kNewObject || kind == ClientKeyKind::kNewRecords
             ? Operation::kEncrypt
             : Operation::kDecrypt;
}

struct ClientKeyItem {
  // A key's name for new data, and otherwise the data's header.
  Bytes subject;
  // For an object.
  Bytes context;
};

// All empty if the daemon prefers to run the cipher itself.
struct ClientKey {
  // Of a new object, or of leased records.
  std::string header;
  SecretBytes key;
  // For an object.
  SecretBytes base_nonce;
};
using ClientKeys = std::vector<absl::StatusOr<ClientKey>>;

class ClientKeyService {
 public:
  ClientKeyService(const KeyService& keys, const sm4::Backend& backend,
                   ThreadPool& threads, bool prefers_gpu)
      : keys_(keys),
        backend_(backend),
        threads_(threads),
        prefers_gpu_(prefers_gpu) {}

  // The reply is an error only if the call as a whole is refused.
  void HandOut(const Call& call, ClientKeyKind kind,
               std::vector<ClientKeyItem> items, bool automatic,
               Reply<ClientKeys> reply);

 private:
  bool PrefersDaemon(const Caller& caller, ClientKeyKind kind) const;

  const KeyService& keys_;
  const sm4::Backend& backend_;
  ThreadPool& threads_;
  const bool prefers_gpu_;
};

}  // namespace sm4d

#endif  // SERVER_SERVICES_CLIENT_KEY_SERVICE_H_
