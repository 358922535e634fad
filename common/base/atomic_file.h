// A file that appears whole or not at all.

#ifndef COMMON_BASE_ATOMIC_FILE_H_
#define COMMON_BASE_ATOMIC_FILE_H_

#include <filesystem>
#include <memory>

#include "common/base/file.h"

namespace sm4d {

// As renameat, but fails with EEXIST if `to` is taken, on any file system.
bool RenameToFreeName(int folder, const char* from, const char* to);

// Unlike std::filesystem::canonical, this also follows a link to a file not yet
// made. The result has a parent.
absl::StatusOr<std::filesystem::path> FollowLinks(
    const std::filesystem::path& path);

// Until it is published, the file has no name, so not even a killed process
// leaves it behind. On a file system that cannot do that it has a hidden one.
class AtomicFile {
 public:
  // Symbolic links in `path` are followed. If a file is there, this one takes
  // its permissions and, where allowed, its owner. Otherwise it has `mode`,
  // less the umask.
  static absl::StatusOr<std::unique_ptr<AtomicFile>> Create(
      const std::filesystem::path& path, mode_t mode);

  ~AtomicFile() { Discard(); }

  const File& file() const { return file_; }

  // Each gives the file its name, durably. The second fails with kAlreadyExists
  // if that name is taken.
  absl::Status PublishOverExisting();
  absl::Status PublishAsNew();

  // Removes the hidden name, if there is one.
  void Discard();

 private:
  AtomicFile(File file, std::filesystem::path target,
             std::filesystem::path hidden);

  File file_;
  std::filesystem::path target_;
  std::filesystem::path hidden_;
};

}  // namespace sm4d

#endif  // COMMON_BASE_ATOMIC_FILE_H_
