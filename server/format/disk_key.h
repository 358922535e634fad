// The key in a disk's header, as Jobs. docs/storage.md defines the header.

#ifndef SERVER_FORMAT_DISK_KEY_H_
#define SERVER_FORMAT_DISK_KEY_H_

#include <memory>

#include "common/format/disk_header.h"
#include "server/format/record.h"

namespace sm4d {

// Run batch(), then take the result. It must outlive that run.
class DiskKeyWork {
 public:
  // `header` has its description.
  static absl::StatusOr<std::shared_ptr<DiskKeyWork>> Wrapping(
      const DiskHeader& header, Bytes disk_key, KeyLease key);
  // `key` is the one that the header names.
  static std::shared_ptr<DiskKeyWork> Unwrapping(const DiskHeader& header,
                                                 KeyLease key);

  const std::shared_ptr<RecordBatch>& batch() const { return batch_; }

  // After wrapping.
  absl::StatusOr<DiskHeader> NewHeader() const;
  // After unwrapping, or the one that is being wrapped. It stays in here.
  absl::StatusOr<Bytes> DiskKey() const;

 private:
  DiskHeader header_ = {};
  // Empty when unwrapping.
  SecretBytes key_to_wrap_;
  std::shared_ptr<RecordBatch> batch_;
};

}  // namespace sm4d

#endif  // SERVER_FORMAT_DISK_KEY_H_
