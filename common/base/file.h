// An open file whose errors name it.

#ifndef COMMON_BASE_FILE_H_
#define COMMON_BASE_FILE_H_

#include <sys/stat.h>
#include <sys/uio.h>

#include <filesystem>
#include <span>
#include <string>

#include "common/base/bytes.h"
#include "common/base/status.h"

namespace sm4d {

class File {
 public:
  static absl::StatusOr<File> Open(const std::filesystem::path& path, int flags,
                                   mode_t mode = 0600);
  // A copy of a descriptor that stays the caller's, such as standard input.
  static absl::StatusOr<File> Duplicate(int descriptor, std::string name);

  // Takes over `descriptor`.
  File(int descriptor, std::string name);
  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  int descriptor() const { return descriptor_; }
  const std::string& name() const { return name_; }

  absl::StatusOr<struct stat> Stat() const;

  // One read. Zero means the end.
  absl::StatusOr<size_t> ReadSome(MutableBytes buffer) const;
  // Short only at the end.
  absl::StatusOr<size_t> ReadFull(MutableBytes buffer) const;

  absl::Status Write(Bytes bytes) const;
  // Uses `parts` up.
  absl::Status Write(std::span<iovec> parts) const;
  absl::Status Sync() const;

 private:
  // Whether a failed call should be made again, once `events` allow.
  bool Retry(int16_t events) const;

  int descriptor_;
  std::string name_;
};

// Makes a folder's entries durable.
absl::Status SyncFolder(const std::filesystem::path& folder);

}  // namespace sm4d

#endif  // COMMON_BASE_FILE_H_
