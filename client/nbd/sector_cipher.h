// A disk's cipher, run in this process.

#ifndef CLIENT_NBD_SECTOR_CIPHER_H_
#define CLIENT_NBD_SECTOR_CIPHER_H_

#include "common/format/disk.h"

namespace sm4d::nbd {

// Thread-safe.
struct SectorCipher {
  // Of whole sectors, from byte `offset` of the disk. `output` is `input`, or
  // lies apart from it.
  absl::Status Run(Direction direction, uint64_t offset, Bytes input,
                   MutableBytes output) const {
    SectorJobs sectors;
    sectors.Fill({.direction = direction,
                  .key = key,
                  .first_sector = offset / sector_bytes,
                  .sector_bytes = sector_bytes,
                  .keeps_holes = direction == Direction::kDecrypt},
                 InTurn(input), output);
    sm4::Run(*backend, sectors.jobs());
    return sectors.Finish(output);
  }

  const sm4::Backend* backend;
  RawKey key;
  size_t sector_bytes;
};

}  // namespace sm4d::nbd

#endif  // CLIENT_NBD_SECTOR_CIPHER_H_
