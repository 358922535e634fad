// Who makes a call, and what they have been granted.

#ifndef SERVER_GATE_CALLER_H_
#define SERVER_GATE_CALLER_H_

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/status.h"

namespace sm4d {

// docs/access.md says what each allows.
enum class Operation : uint8_t {
  // On the keys whose names match a pattern.
  kEncrypt,
  kDecrypt,
  kRewrap,
  kDataKey,
  kWrappedDataKey,
  kClientCipher,
  kDescribe,
  kManage,
  kDestroy,
  // On the stores whose names match a pattern.
  kStoreRead,
  kStoreWrite,
  // On the daemon as a whole.
  kStatus,
  kDevices,
  kIngest,
  kTelemetry,
  kAdmin,
};
inline constexpr std::array<std::string_view, 16> kOperationNames = {
    "encrypt",          "decrypt",       "rewrap",      "data-key",
    "wrapped-data-key", "client-cipher", "describe",    "manage",
    "destroy",          "store-read",    "store-write", "status",
    "devices",          "ingest",        "telemetry",   "admin"};

constexpr std::string_view NameOf(Operation operation) {
  return kOperationNames[static_cast<size_t>(operation)];
}
constexpr bool TakesPattern(Operation operation) {
  return operation < Operation::kStatus;
}
// What the pattern of such an operation names.
constexpr std::string_view SubjectOf(Operation operation) {
  return operation < Operation::kStoreRead ? "key" : "store";
}
absl::StatusOr<Operation> OperationNamed(std::string_view name);

// For each Operation, names in which * stands for any run of characters.
using Grants = std::array<std::vector<std::string>, kOperationNames.size()>;

struct Caller {
  // On any key at all. For the daemon-wide operations, this is all there is.
  bool May(Operation operation) const;
  bool May(Operation operation, std::string_view key_name) const;
  bool MayOnEveryKey(Operation operation) const;

  // As May, but with kPermissionDenied. The answer is the same whether or not
  // the key exists.
  absl::Status Check(Operation operation) const;
  absl::Status Check(Operation operation, std::string_view key_name) const;

  std::string name;
  // Null for none.
  std::shared_ptr<const Grants> grants;
};

// Whoever opens the Unix socket and shows no token. They may do everything.
inline constexpr std::string_view kAdministrator = "administrator";
const Caller& Administrator();

absl::Status CheckCallerName(std::string_view name);
absl::Status CheckPattern(Operation operation, std::string_view pattern);

}  // namespace sm4d

#endif  // SERVER_GATE_CALLER_H_
