// A disk's key, and its sectors as Jobs. docs/storage.md defines the format.

#ifndef COMMON_FORMAT_DISK_H_
#define COMMON_FORMAT_DISK_H_

#include <array>
#include <vector>

#include "common/format/disk_header.h"
#include "common/format/key_wrap.h"
#include "common/format/raw_cipher.h"

namespace sm4d {

// Completes a header that has its description.
absl::StatusOr<DiskHeader> WrapDiskKey(const KeyWrapper& key, Bytes disk_key,
                                       DiskHeader header);
// `key` is the one that the header names.
absl::StatusOr<SecretBytes> UnwrapDiskKey(const KeyWrapper& key,
                                          const DiskHeader& header);

// Neighbouring sectors under one XTS key.
struct SectorRun {
  Direction direction;
  RawKey key;
  uint64_t first_sector;
  size_t sector_bytes;
  // Whether a sector of zero bytes gives zero bytes, as one never written does.
  bool keeps_holes = false;
};

// It may be filled again and again.
class SectorJobs {
 public:
  // The Jobs borrow the key and the text. `output` has whole sectors, and for
  // each in turn `next_input(size)` gives so many bytes, perhaps the same ones.
  void Fill(const SectorRun& run, auto next_input, MutableBytes output) {
    Start(run, output.size());
    for (size_t i = 0; i < tweaks_.size(); ++i) {
      Add(i, next_input(run.sector_bytes), output);
    }
  }

  std::vector<sm4::Job>& jobs() { return jobs_; }

  // Once the Jobs have run, zeroes the holes. `output` may have moved.
  absl::Status Finish(MutableBytes output) const;

 private:
  void Start(const SectorRun& run, size_t bytes);
  void Add(size_t index, Bytes input, MutableBytes output);

  sm4::Job model_;
  size_t sector_bytes_ = 0;
  bool keeps_holes_ = false;
  std::vector<sm4::Job> jobs_;
  std::vector<std::array<uint8_t, sm4::kBlockBytes>> tweaks_;
  // Where they start in the output.
  std::vector<size_t> holes_;
};

}  // namespace sm4d

#endif  // COMMON_FORMAT_DISK_H_
