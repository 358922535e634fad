#include "server/stores/local/file.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace sm4d {
namespace {

absl::Status LockedError() {
  return Error(Code::kAborted,
               "it is locked by another process; run the job again once it is "
               "free");
}

int OpenLeaf(const Folder& folder, const std::string& leaf, int access) {
  return OpenUnnoticed(folder.descriptor(), leaf.c_str(),
                       access | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

absl::Status OpenError() {
  switch (errno) {
    case ENOENT:
      return Error(Code::kNotFound, "there is no such file");
    case ELOOP:
      return SymbolicLinkError();
    case EWOULDBLOCK:
      return LockedError();
    default:
      return SystemError("open it");
  }
}

// A file system that has no locks has none to respect.
absl::Status Lock(const File& file) {
  struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (fcntl(file.descriptor(), F_OFD_GETLK, &range) == 0 &&
      range.l_type != F_UNLCK) {
    return LockedError();
  }
  if (flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0 &&
      errno == EWOULDBLOCK) {
    return LockedError();
  }
  return absl::OkStatus();
}

// Access lists, of whichever file system, and a program's capabilities.
bool GivesRights(std::string_view attribute) {
  return attribute.starts_with("system.") || attribute == "security.capability";
}

absl::Status CopyExtendedAttributes(int from, int to, Keeping keeping) {
  if (flistxattr(from, nullptr, 0) <= 0) return absl::OkStatus();
  std::string names(XATTR_LIST_MAX, '\0');
  std::string value(XATTR_SIZE_MAX, '\0');
  const ssize_t listed = flistxattr(from, names.data(), names.size());
  if (listed < 0) return SystemError("list its extended attributes");
  for (const char* name = names.data(); name < names.data() + listed;
       name += std::strlen(name) + 1) {
    if (keeping == Keeping::kPrivate && GivesRights(name)) continue;
    const ssize_t size = fgetxattr(from, name, value.data(), value.size());
    if (size >= 0 && fsetxattr(to, name, value.data(), size, 0) == 0) continue;
    if (keeping == Keeping::kAll ||
        (errno != ENOTSUP && errno != EPERM && errno != EACCES)) {
      return SystemError("keep its extended attributes");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SpecialFileError() {
  return Error(Code::kInvalidArgument,
               "it is not a regular file; leave it out with --exclude");
}

absl::Status ChangedError() {
  return Error(Code::kAborted,
               "something else was writing to it, and that content was kept; "
               "run the job again");
}

absl::Status NotShownIdleError(std::string_view why) {
  return Error(Code::kFailedPrecondition,
               "it was kept, as the job cannot tell whether another program is "
               "writing to it: {}; if nothing else writes there, give "
               "--no-other-writers",
               why);
}

absl::StatusOr<std::unique_ptr<LocalFile>> LocalFile::Open(
    Folder::Pointer folder, std::string leaf, Intent intent,
    bool no_other_writers) {
  if (folder->IsDaemonsOwn(leaf.c_str())) {
    return Error(
        Code::kPermissionDenied,
        "that is one of the daemon's own files, which jobs leave alone");
  }
  int opened =
      intent == Intent::kReplaceHeader ? OpenLeaf(*folder, leaf, O_RDWR) : -1;
  const bool is_writable = opened >= 0;
  if (!is_writable) opened = OpenLeaf(*folder, leaf, O_RDONLY);
  if (opened < 0) return OpenError();
  File file(opened, "the file");
  if (intent == Intent::kReplace || intent == Intent::kReplaceHeader) {
    SM4D_RETURN_IF_ERROR(Lock(file));
  }
  SM4D_ASSIGN_OR_RETURN(const struct stat status, file.Stat());
  if (!S_ISREG(status.st_mode)) return SpecialFileError();
  if (intent == Intent::kReadBack) {
    // The run that wrote it may have been cut off before it did this.
    if (fsync(opened) != 0) return SystemError("sync it");
    SM4D_RETURN_IF_ERROR(folder->Sync());
    posix_fadvise(opened, 0, 0, POSIX_FADV_DONTNEED);
  }
  return std::make_unique<LocalFile>(std::move(folder), std::move(leaf),
                                     std::move(file), status, intent,
                                     is_writable, no_other_writers);
}

LocalFile::LocalFile(Folder::Pointer folder, std::string leaf, File file,
                     const struct stat& status, Intent intent, bool is_writable,
                     bool no_other_writers)
    : folder_(std::move(folder)),
      leaf_(std::move(leaf)),
      file_(std::move(file)),
      status_(status),
      intent_(intent),
      is_writable_(is_writable),
      no_other_writers_(no_other_writers) {
  size = status.st_size;
  modified = status.st_mtim;
  fingerprint =
      fmt::format("{} {}.{} {}.{}", size, modified.tv_sec, modified.tv_nsec,
                  status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

absl::Status LocalFile::ReadAt(uint64_t offset, MutableBytes buffer) {
  while (!buffer.empty()) {
    const ssize_t count =
        pread(file_.descriptor(), buffer.data(), buffer.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return SystemError("read it");
    if (count == 0) return ChangedError();
    buffer = buffer.subspan(count);
    offset += count;
  }
  if (offset < size || intent_ == Intent::kReplaceHeader) {
    return absl::OkStatus();
  }
  SM4D_ASSIGN_OR_RETURN(const struct stat now, file_.Stat());
  return HasContentOf(now) ? absl::OkStatus() : ChangedError();
}

bool LocalFile::HasContentOf(const struct stat& now) const {
  return now.st_ino == status_.st_ino && now.st_size == status_.st_size &&
         IsSameTime(now.st_mtim, status_.st_mtim);
}

bool LocalFile::IsUnchanged() const {
  struct stat now = {};
  return fstatat(folder_->descriptor(), leaf_.c_str(), &now,
                 AT_SYMLINK_NOFOLLOW) == 0 &&
         HasContentOf(now) && IsSameTime(now.st_ctim, status_.st_ctim);
}

// The kernel grants a lease only while no other process of its own could write.
absl::Status LocalFile::WhileIdle(
    absl::FunctionRef<absl::Status()> work) const {
  const bool is_local = folder_->IsOnLocalFileSystem();
  const int descriptor = file_.descriptor();
  const bool is_leased =
      fcntl(descriptor, F_SETLEASE, is_writable_ ? F_WRLCK : F_RDLCK) == 0;
  const int refusal = is_leased ? 0 : errno;
  const absl::Cleanup release = [&] {
    if (is_leased) fcntl(descriptor, F_SETLEASE, F_UNLCK);
  };
  // NFS says the same whenever its server has delegated nothing.
  if (is_local && refusal == EAGAIN) {
    return Error(Code::kAborted,
                 "another program has it open for writing, so it was kept; run "
                 "the job again once it is closed");
  }
  if (no_other_writers_ || (is_local && is_leased)) return work();
  if (!is_local) {
    return NotShownIdleError("other machines may share its file system");
  }
  return NotShownIdleError(refusal == EACCES
                               ? "the daemon neither owns it nor has CAP_LEASE"
                               : "the system grants no lease on it");
}

absl::Status LocalFile::CheckIdle() {
  absl::Status idle = WhileIdle(absl::OkStatus);
  if (!is_writable_ || !absl::IsAborted(idle)) return idle;
  // Only the lease of a read-only descriptor tells readers from writers.
  const int opened = OpenLeaf(*folder_, leaf_, O_RDONLY);
  if (opened < 0) return ChangedError();
  file_ = File(opened, "the file");
  is_writable_ = false;
  SM4D_RETURN_IF_ERROR(Lock(file_));
  SM4D_ASSIGN_OR_RETURN(const struct stat now, file_.Stat());
  return HasContentOf(now) ? WhileIdle(absl::OkStatus) : ChangedError();
}

absl::Status LocalFile::CheckSafeToMove() const {
  return WhileIdle(
      [this] { return IsUnchanged() ? absl::OkStatus() : ChangedError(); });
}

absl::Status LocalFile::CheckSafeToDrop(const std::string& aside) const {
  return WhileIdle([&] {
    struct stat now = {};
    const bool is_same = fstatat(folder_->descriptor(), aside.c_str(), &now,
                                 AT_SYMLINK_NOFOLLOW) == 0 &&
                         HasContentOf(now);
    return is_same ? absl::OkStatus() : ChangedError();
  });
}

absl::Status LocalFile::CopyAttributes(const File& copy,
                                       Keeping keeping) const {
  const bool must_keep_all = keeping == Keeping::kAll;
  const int to = copy.descriptor();
  mode_t mode = status_.st_mode & (keeping == Keeping::kPrivate ? 0700 : 07777);
  if (fchown(to, status_.st_uid, status_.st_gid) != 0) {
    if (must_keep_all || (errno != EPERM && errno != EINVAL)) {
      return SystemError("keep its owner");
    }
    // Nobody may gain by the change.
    mode &= fchown(to, -1, status_.st_gid) == 0 ? 0777 : 0707;
  }
  // The folder's default one may allow more than the file's own did.
  if (must_keep_all && fremovexattr(to, "system.posix_acl_access") != 0 &&
      errno != ENODATA && errno != ENOTSUP) {
    return SystemError("keep its access list");
  }
  SM4D_RETURN_IF_ERROR(CopyExtendedAttributes(file_.descriptor(), to, keeping));
  if (fchmod(to, mode) != 0 && (must_keep_all || errno != EPERM)) {
    return SystemError("keep its mode");
  }
  const std::array times = {status_.st_atim, status_.st_mtim};
  if (futimens(to, times.data()) != 0) return SystemError("keep its times");
  return absl::OkStatus();
}

}  // namespace sm4d
