// The calls for the values of a database column. values.proto describes each.

#ifndef CLIENT_CPP_VALUE_CLIENT_H_
#define CLIENT_CPP_VALUE_CLIENT_H_

#include <utility>

#include "client/cpp/client.h"
#include "sm4d/v1/values.pb.h"

namespace sm4d {

struct ColumnValue {
  std::string_view data;
  std::string_view context;
};

struct ValueAndMac {
  std::string_view data;
  std::string_view mac;
};

// For one key. Thread-safe. It shares the client's connection, and takes any
// number of items, in as many calls as the daemon's limits need.
class ValueClient {
 public:
  ValueClient(const Client& client, v1::ValueKey key)
      : connection_(client.connection()), key_(std::move(key)) {}

  // Fails if the key cannot be used that way.
  absl::StatusOr<Purpose> PurposeToEncrypt() const;
  absl::StatusOr<Purpose> PurposeToDecrypt() const;
  absl::StatusOr<Purpose> PurposeToSearch() const;

  absl::StatusOr<ItemResults> Encrypt(std::span<const ColumnValue> items) const;
  absl::StatusOr<ItemResults> Decrypt(std::span<const ColumnValue> items) const;

  absl::StatusOr<ItemResults> Mac(
      std::span<const std::string_view> values) const;
  // A MAC that does not match is kInvalidArgument.
  absl::StatusOr<std::vector<absl::Status>> Verify(
      std::span<const ValueAndMac> items) const;

  // What a value is stored as under each enabled version, the newest first.
  absl::StatusOr<std::vector<std::string>> SearchTerms(
      const ColumnValue& value) const;

 private:
  template <typename Request>
  absl::StatusOr<Request> NewRequest() const;
  template <typename Request>
  absl::StatusOr<ItemResults> Crypt(auto method,
                                    std::span<const ColumnValue> items) const;

  std::shared_ptr<Connection> connection_;
  v1::ValueKey key_;
};

}  // namespace sm4d

#endif  // CLIENT_CPP_VALUE_CLIENT_H_
