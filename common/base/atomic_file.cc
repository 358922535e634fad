#include "common/base/atomic_file.h"

#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <utility>

namespace sm4d {
namespace {

namespace fs = std::filesystem;

fs::path HiddenNameBeside(const fs::path& target) {
  std::random_device random;
  return target.parent_path() /
         fmt::format(".sm4d-{:08x}{:08x}.tmp", random(), random());
}

// With an access control list the group's bits are only its mask, so the bits
// without the list could let more people in.
void CopyAccessList(const fs::path& from, int to) {
  constexpr char kName[] = "system.posix_acl_access";
  std::vector<char> list(64 * size_t{1024});
  const ssize_t size = getxattr(from.c_str(), kName, list.data(), list.size());
  if (size > 0) {
    fsetxattr(to, kName, list.data(), size, 0);
  } else {
    fremovexattr(to, kName);
  }
}

void CopyAccess(const fs::path& from, const struct stat& info, int to) {
  const bool same_group = fchown(to, info.st_uid, info.st_gid) == 0 ||
                          fchown(to, -1, info.st_gid) == 0;
  if (same_group) CopyAccessList(from, to);
  fchmod(to, info.st_mode & (same_group ? 0777 : 0707));
}

int OpenNameless(const fs::path& target, mode_t mode) {
  return open(target.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC,
              mode);
}

bool GiveName(const File& nameless, const fs::path& path) {
  const std::string source =
      fmt::format("/proc/self/fd/{}", nameless.descriptor());
  return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, path.c_str(),
                AT_SYMLINK_FOLLOW) == 0;
}

// That takes /proc and hard links. An empty file tries it, since a failure at
// the end would lose all that was written.
bool CanNameLater(const fs::path& target) {
  const int descriptor = OpenNameless(target, 0600);
  const fs::path name = HiddenNameBeside(target);
  if (descriptor < 0 || !GiveName(File(descriptor, name), name)) return false;
  unlink(name.c_str());
  return true;
}

}  // namespace

bool RenameToFreeName(int folder, const char* from, const char* to) {
  if (renameat2(folder, from, folder, to, RENAME_NOREPLACE) == 0) return true;
  // NFS, for one, takes no flags for a rename.
  if (errno != EINVAL && errno != ENOSYS) return false;
  if (linkat(folder, from, folder, to, 0) == 0) {
    return unlinkat(folder, from, 0) == 0;
  }
  if (errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS) return false;
  // With no hard links either, an empty file takes the name first.
  const int taken =
      openat(folder, to, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
  if (taken < 0) return false;
  close(taken);
  if (renameat(folder, from, folder, to) == 0) return true;
  const int cause = errno;
  unlinkat(folder, to, 0);
  errno = cause;
  return false;
}

absl::StatusOr<fs::path> FollowLinks(const fs::path& path) {
  constexpr int kMaxLinks = 40;
  fs::path target = path.has_parent_path() ? path : "." / path;
  for (int links = 0; links < kMaxLinks; ++links) {
    std::error_code not_a_link;
    const fs::path next = fs::read_symlink(target, not_a_link);
    if (not_a_link) return target;
    target = target.parent_path() / next;
  }
  errno = ELOOP;
  return FileError("create", path.native());
}

absl::StatusOr<std::unique_ptr<AtomicFile>> AtomicFile::Create(
    const fs::path& path, mode_t mode) {
  SM4D_ASSIGN_OR_RETURN(fs::path target, FollowLinks(path));
  struct stat existing = {};
  const bool exists = stat(target.c_str(), &existing) == 0;
  if (exists ? access(target.c_str(), W_OK) != 0 : errno != ENOENT) {
    return FileError("write", path.native());
  }
  if (exists) mode = 0600;

  fs::path hidden;
  int descriptor = CanNameLater(target) ? OpenNameless(target, mode) : -1;
  if (descriptor < 0) {
    hidden = HiddenNameBeside(target);
    descriptor =
        open(hidden.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
  }
  if (descriptor < 0) return FileError("create", path.native());
  if (exists) CopyAccess(target, existing, descriptor);
  return std::unique_ptr<AtomicFile>(new AtomicFile(
      File(descriptor, path), std::move(target), std::move(hidden)));
}

AtomicFile::AtomicFile(File file, fs::path target, fs::path hidden)
    : file_(std::move(file)),
      target_(std::move(target)),
      hidden_(std::move(hidden)) {}

absl::Status AtomicFile::PublishOverExisting() {
  SM4D_RETURN_IF_ERROR(file_.Sync());
  if (hidden_.empty()) {
    // Only a rename replaces, and it needs a name to start from.
    fs::path hidden = HiddenNameBeside(target_);
    if (!GiveName(file_, hidden)) return FileError("create", file_.name());
    hidden_ = std::move(hidden);
  }
  if (std::rename(hidden_.c_str(), target_.c_str()) != 0) {
    return FileError("create", file_.name());
  }
  hidden_.clear();
  return SyncFolder(target_.parent_path());
}

absl::Status AtomicFile::PublishAsNew() {
  SM4D_RETURN_IF_ERROR(file_.Sync());
  const bool named =
      hidden_.empty()
          ? GiveName(file_, target_)
          : RenameToFreeName(AT_FDCWD, hidden_.c_str(), target_.c_str());
  if (!named) return FileError("create", file_.name());
  hidden_.clear();
  return SyncFolder(target_.parent_path());
}

void AtomicFile::Discard() {
  if (!hidden_.empty()) unlink(hidden_.c_str());
  hidden_.clear();
}

}  // namespace sm4d
