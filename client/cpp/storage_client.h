// The calls of storage.proto, which gives their limits and errors.

#ifndef CLIENT_CPP_STORAGE_CLIENT_H_
#define CLIENT_CPP_STORAGE_CLIENT_H_

#include <absl/strings/cord.h>

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "common/format/disk_header.h"

namespace sm4d {

class Client;
class Connection;

struct NamedSectorKey {
  // Of purpose xts-gb or xts-ieee.
  std::string_view name;
  // Needed once the key has several.
  uint32_t version = 0;
  uint32_t sector_bytes = 4096;
};

using SectorKey = std::variant<NamedSectorKey, DiskHeader>;

// Thread-safe. It shares the Client's connection, and may outlive the Client.
class StorageClient {
 public:
  // With a `timeout`, a call that takes longer fails with kDeadlineExceeded.
  explicit StorageClient(const Client& client,
                         std::optional<std::chrono::milliseconds> timeout = {});

  // ObjectReader, in object_reader.h, works out which chunks a range needs.
  absl::StatusOr<absl::Cord> DecryptChunks(const ObjectHeader& header,
                                           std::string_view context,
                                           uint64_t first_chunk,
                                           const absl::Cord& chunks) const;

  // Whole sectors, up to kMaxSectorCallBytes.
  absl::StatusOr<absl::Cord> EncryptSectors(const SectorKey& key,
                                            uint64_t first_sector,
                                            const absl::Cord& data) const;
  absl::StatusOr<absl::Cord> DecryptSectors(const SectorKey& key,
                                            uint64_t first_sector,
                                            const absl::Cord& data) const;

  absl::StatusOr<DiskHeader> CreateDiskHeader(std::string_view key,
                                              const DiskShape& shape) const;
  // With no `key`, to the newest version of the one that wraps it now. It
  // leaves a backed-up version for one that is not only `without_backup`.
  absl::StatusOr<DiskHeader> RewrapDiskHeader(
      const DiskHeader& header, std::string_view key = {},
      bool without_backup = false) const;

 private:
  std::shared_ptr<Connection> connection_;
  std::optional<std::chrono::milliseconds> timeout_;
};

}  // namespace sm4d

#endif  // CLIENT_CPP_STORAGE_CLIENT_H_
