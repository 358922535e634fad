// Ranges of objects, and sectors of disks.

#ifndef SERVER_SERVICES_STORAGE_SERVICE_H_
#define SERVER_SERVICES_STORAGE_SERVICE_H_

#include <optional>
#include <string_view>

#include "common/format/disk_header.h"
#include "server/services/stream.h"

namespace sm4d {

// storage.proto describes the fields of these two.
struct RangeRequest {
  Bytes header;
  Bytes context;
  uint64_t first_chunk = 0;
  absl::Cord chunks;
};

struct SectorRequest {
  Direction direction;
  // If there is none, the key is in `disk_header`.
  std::optional<KeyChoice> named_key;
  Bytes disk_header;
  uint64_t first_sector = 0;
  uint32_t sector_bytes = 0;
  absl::Cord sectors;
};

// It keeps nothing between calls. The size of the work sets its priority.
class StorageService {
 public:
  explicit StorageService(const StreamResources& resources);

  void DecryptRange(Call call, RangeRequest request, Reply<absl::Cord> reply);
  void CryptSectors(Call call, SectorRequest request, Reply<absl::Cord> reply);

  void CreateDiskHeader(Call call, std::string_view key_name,
                        const DiskShape& shape, Reply<DiskHeader> reply);
  // An empty `key_name` stands for the key that wraps the header now.
  void RewrapDiskHeader(Call call, Bytes header, std::string_view key_name,
                        Reply<DiskHeader> reply);

 private:
  const StreamResources resources_;
  // Apart, so that small calls never wait for memory behind bulk work.
  BufferPool small_buffers_;
};

}  // namespace sm4d

#endif  // SERVER_SERVICES_STORAGE_SERVICE_H_
