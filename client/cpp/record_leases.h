// Leased records: values that are sealed and opened in this process.

#ifndef CLIENT_CPP_RECORD_LEASES_H_
#define CLIENT_CPP_RECORD_LEASES_H_

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/cpp/client.h"
#include "client/cpp/derived_keys.h"

namespace sm4d {

// Thread-safe. While any subkey is held, one thread in the process wipes those
// that have expired. A forked process goes on with the subkeys that it
// inherits, and gets such a thread of its own.
class RecordLeases {
 public:
  // One for each item. An item that has none is left to the daemon.
  using Results = std::vector<std::optional<absl::StatusOr<std::string>>>;

  explicit RecordLeases(std::shared_ptr<DerivedKeys> keys);
  RecordLeases(const RecordLeases&) = delete;
  RecordLeases& operator=(const RecordLeases&) = delete;
  ~RecordLeases();

  absl::StatusOr<Results> Run(std::span<const ValueToEncrypt> items);
  absl::StatusOr<Results> Run(std::span<const RecordToDecrypt> items);

 private:
  // ForkSafeMutex guards these. A subkey is used only while that is held.
  using Subkeys =
      std::map<std::string, std::unique_ptr<RecordKey>, std::less<>>;
  class Sweeper;

  template <typename Item>
  absl::StatusOr<Results> Run(std::span<const Item> items, Subkeys& subkeys,
                              const auto& fetch);

  const std::shared_ptr<DerivedKeys> keys_;
  // By a key's name.
  Subkeys sealing_;
  // By the head of their records.
  Subkeys opening_;
};

}  // namespace sm4d

#endif  // CLIENT_CPP_RECORD_LEASES_H_
