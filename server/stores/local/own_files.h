// The daemon's own files, which a job must neither read nor replace.

#ifndef SERVER_STORES_LOCAL_OWN_FILES_H_
#define SERVER_STORES_LOCAL_OWN_FILES_H_

#include <fnmatch.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "common/base/file.h"

namespace sm4d {

inline bool IsSameFile(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

// Files are known by their folder and name, since some are replaced in service.
class OwnFiles {
 public:
  // The last part of each of `others` may be a pattern.
  static absl::StatusOr<OwnFiles> Find(
      const std::filesystem::path& state,
      std::span<const std::filesystem::path> others) {
    OwnFiles own;
    if (stat(state.c_str(), &own.state_) != 0) {
      return FileError("examine", state.native());
    }
    for (const std::filesystem::path& path : others) {
      Entry entry = {.pattern = path.filename()};
      if (stat(path.parent_path().c_str(), &entry.folder) == 0) {
        own.others_.push_back(std::move(entry));
      }
    }
    return own;
  }

  bool IsStateFolder(const struct stat& folder) const {
    return IsSameFile(folder, state_);
  }

  bool Has(const struct stat& folder, const char* leaf) const {
    return std::ranges::any_of(others_, [&](const Entry& entry) {
      return IsSameFile(folder, entry.folder) &&
             (entry.pattern == leaf ||
              fnmatch(entry.pattern.c_str(), leaf, FNM_NOESCAPE) == 0);
    });
  }

 private:
  struct Entry {
    struct stat folder;
    std::string pattern;
  };

  struct stat state_ = {};
  std::vector<Entry> others_;
};

}  // namespace sm4d

#endif  // SERVER_STORES_LOCAL_OWN_FILES_H_
