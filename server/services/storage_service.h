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

  void DecryptRange(Call call, const RangeRequest& request,
                    Reply<absl::Cord> reply);
  void CryptSectors(Call call, const SectorRequest& request,
                    Reply<absl::Cord> reply);

  absl::StatusOr<DiskHeader> CreateDiskHeader(const Call& call,
                                              std::string_view key_name,
                                              const DiskShape& shape) const;
  // An empty `key_name` stands for the key that wraps the header now.
  absl::StatusOr<DiskHeader> RewrapDiskHeader(const Call& call, Bytes header,
                                              std::string_view key_name,
                                              bool without_backup) const;

 private:
  absl::StatusOr<std::shared_ptr<Piece>> PieceOf(
      const Call& call, const RangeRequest& request) const;
  absl::StatusOr<SectorRun> RunUnderDiskKey(const Call& call,
                                            const SectorRequest& request) const;
  void Run(Call call, size_t input_bytes, std::shared_ptr<Piece> piece,
           Reply<absl::Cord> reply);
  KeyWrapper WrapperOf(KeyLease key) const {
    return {resources_.batcher.backend(), std::move(key)};
  }

  const StreamResources resources_;
  // Apart, so that small calls never wait for memory behind bulk work.
  BufferPool small_buffers_;
};

}  // namespace sm4d

#endif  // SERVER_SERVICES_STORAGE_SERVICE_H_
