// A disk's sectors, as Jobs.

#ifndef SERVER_FORMAT_SECTORS_H_
#define SERVER_FORMAT_SECTORS_H_

#include <absl/strings/cord.h>

#include <array>
#include <vector>

#include "server/format/raw_cipher.h"

namespace sm4d {

// Neighbouring sectors under one XTS key.
struct SectorRun {
  // The output, and room to join each sector that `input` holds in fragments.
  size_t buffer_bytes() const;

  Direction direction;
  RawKey key;
  uint64_t first_sector;
  size_t sector_bytes;
  // Whole sectors.
  absl::Cord input;
  // Whether a sector of zero bytes gives zero bytes, as one never written does.
  bool keeps_holes = false;
};

class SectorBatch : public PieceBatch {
 public:
  // `buffer` has run.buffer_bytes().
  SectorBatch(SectorRun run, BufferPool::Buffer buffer);

  absl::StatusOr<absl::Cord> TakeOutput() override;

 private:
  SectorRun run_;
  BufferPool::Buffer buffer_;
  std::vector<std::array<uint8_t, sm4::kBlockBytes>> tweaks_;
};

}  // namespace sm4d

#endif  // SERVER_FORMAT_SECTORS_H_
