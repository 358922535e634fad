#include "server/stores/local/folder.h"

#include <absl/strings/ascii.h>
#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <map>
#include <random>
#include <system_error>

#include "server/stores/names.h"

namespace sm4d {
namespace {

constexpr std::string_view kTempPrefix = ".sm4d-";
constexpr size_t kTempDigits = 16;
constexpr int kFolderFlags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;

// Any other may be shared between machines, as NFS, Ceph and many on FUSE are.
constexpr auto kLocalFileSystems = std::to_array<uint32_t>({
    EXT4_SUPER_MAGIC,
    BTRFS_SUPER_MAGIC,
    F2FS_SUPER_MAGIC,
    MSDOS_SUPER_MAGIC,
    TMPFS_MAGIC,
    RAMFS_MAGIC,
    OVERLAYFS_SUPER_MAGIC,
    XFS_SUPER_MAGIC,
    0x2fc12fc1,  // ZFS
    0xca451a4e,  // bcachefs
    0x2011bab0,  // exFAT
    0x7366746e,  // ntfs3
});

absl::Status ForbiddenFolderError() {
  return Error(Code::kPermissionDenied,
               "that is the daemon's state folder, which jobs do not enter");
}

}  // namespace

absl::Status SystemError(std::string_view action) {
  const bool is_full = errno == ENOSPC || errno == EDQUOT;
  return Error(is_full ? Code::kResourceExhausted : Code::kFailedPrecondition,
               "cannot {}: {}", action, std::generic_category().message(errno));
}

absl::Status SymbolicLinkError() {
  return Error(Code::kInvalidArgument,
               "jobs do not follow symbolic links; leave this one out with "
               "--exclude, or name its target");
}

int OpenUnnoticed(int folder, const char* leaf, int flags) {
  const int opened = openat(folder, leaf, flags | O_NOATIME);
  // Only its owner may leave a file's access time alone.
  return opened >= 0 || errno != EPERM ? opened : openat(folder, leaf, flags);
}

TempFile TempFileKind(std::string_view leaf) {
  if (!leaf.starts_with(kTempPrefix)) return TempFile::kNone;
  leaf.remove_prefix(kTempPrefix.size());
  const std::string_view digits = leaf.substr(0, kTempDigits);
  if (!std::ranges::all_of(digits, absl::ascii_isxdigit)) {
    return TempFile::kNone;
  }
  leaf.remove_prefix(digits.size());
  if (leaf == ".tmp") return TempFile::kDraft;
  return leaf == ".journal" ? TempFile::kJournal : TempFile::kNone;
}

std::string NewTempName(TempFile kind) {
  static std::atomic<uint64_t> next = [] {
    std::random_device random;
    return uint64_t{random()} << 32 | random();
  }();
  return fmt::format("{}{:016x}.{}", kTempPrefix, next++,
                     kind == TempFile::kDraft ? "tmp" : "journal");
}

Folder::KeptTime::KeptTime(Folder& folder)
    : folder_(folder),
      turn_(folder.times_mutex()),
      before_(folder.file_.Stat()) {}

Folder::KeptTime::~KeptTime() {
  if (!before_.ok()) return;
  const std::array<timespec, 2> times = {
      {{.tv_nsec = UTIME_OMIT}, before_->st_mtim}};
  futimens(folder_.descriptor(), times.data());
}

std::mutex& Folder::times_mutex() {
  if (times_mutex_ != nullptr) return *times_mutex_;
  static std::mutex guard;
  static std::map<std::pair<dev_t, ino_t>, std::weak_ptr<std::mutex>> in_use;
  const std::scoped_lock lock(guard);
  std::erase_if(in_use,
                [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<std::mutex>& shared = in_use[{status_.st_dev, status_.st_ino}];
  times_mutex_ = shared.lock();
  if (times_mutex_ == nullptr) {
    shared = times_mutex_ = std::make_shared<std::mutex>();
  }
  return *times_mutex_;
}

absl::StatusOr<Folder::Pointer> Folder::OpenRoot(
    const std::filesystem::path& root, const OwnFiles& own) {
  const int descriptor = open(root.c_str(), kFolderFlags);
  if (descriptor < 0) return SystemError("open the store's folder");
  File file(descriptor, "the store's folder");
  SM4D_ASSIGN_OR_RETURN(const struct stat status, file.Stat());
  if (own.IsStateFolder(status)) return ForbiddenFolderError();
  return std::make_shared<Folder>(std::move(file), status, own, nullptr);
}

absl::StatusOr<Folder::Pointer> Folder::Child(const std::string& leaf) {
  const int child =
      openat(descriptor(), leaf.c_str(), kFolderFlags | O_NOFOLLOW);
  if (child < 0) {
    if (errno != ENOENT && errno != ENOTDIR) {
      return SystemError("open the folder");
    }
    struct stat status = {};
    if (fstatat(descriptor(), leaf.c_str(), &status, AT_SYMLINK_NOFOLLOW) ==
            0 &&
        S_ISLNK(status.st_mode)) {
      return SymbolicLinkError();
    }
    return Error(Code::kNotFound, "there is no such file or folder");
  }
  File file(child, "the folder");
  SM4D_ASSIGN_OR_RETURN(const struct stat status, file.Stat());
  if (own_.IsStateFolder(status)) return ForbiddenFolderError();
  return std::make_shared<Folder>(std::move(file), status, own_,
                                  shared_from_this());
}

absl::StatusOr<Folder::Pointer> Folder::Find(std::string_view path) {
  SM4D_RETURN_IF_ERROR(CheckObjectName(path));
  Pointer folder = shared_from_this();
  while (!path.empty()) {
    SM4D_ASSIGN_OR_RETURN(folder,
                          folder->Child(std::string(TakeComponent(path))));
  }
  return folder;
}

absl::StatusOr<Folder::Pointer> Folder::FindOrMake(std::string_view path,
                                                   const Folder* like,
                                                   bool is_private) {
  absl::StatusOr<Pointer> found = Find(path);
  if (!absl::IsNotFound(found.status())) return found;

  const std::string leaf(LeafOf(path));
  path.remove_suffix(std::min(path.size(), leaf.size() + 1));
  const bool like_has_parent = like != nullptr && like->parent_ != nullptr;
  SM4D_ASSIGN_OR_RETURN(
      const Pointer parent,
      FindOrMake(path, like_has_parent ? like->parent_.get() : like,
                 is_private));
  const bool is_new = mkdirat(parent->descriptor(), leaf.c_str(), 0700) == 0;
  if (!is_new && errno != EEXIST) return SystemError("make its folder");
  found = parent->Child(leaf);
  if (absl::IsNotFound(found.status())) {
    return Error(Code::kFailedPrecondition,
                 "cannot make its folder, since a file has that name");
  }
  if (found.ok() && is_new && like != nullptr) {
    const struct stat& model = like->status_;
    const int made = (*found)->descriptor();
    const bool has_owner = fchown(made, model.st_uid, model.st_gid) == 0;
    if (!is_private) {
      fchmod(made, (model.st_mode & (has_owner ? 07777 : 01707)) | 0700);
    }
  }
  return found;
}

absl::Status Folder::TakeTimesOf(Folder& source) {
  // Another job may be between a change there and putting the time back.
  std::unique_lock turn(source.times_mutex());
  SM4D_ASSIGN_OR_RETURN(const struct stat model, source.file_.Stat());
  turn.unlock();
  if (IsSameTime(model.st_mtim, status_.st_mtim)) return absl::OkStatus();
  const std::array times = {model.st_atim, model.st_mtim};
  const std::scoped_lock own_turn(times_mutex());
  // Only its owner may.
  if (futimens(descriptor(), times.data()) == 0 || errno == EPERM) {
    return absl::OkStatus();
  }
  return SystemError("keep a folder's times");
}

bool Folder::IsOnLocalFileSystem() {
  if (!is_local_) {
    struct statfs system = {};
    is_local_ = fstatfs(descriptor(), &system) == 0 &&
                std::ranges::count(kLocalFileSystems,
                                   static_cast<uint32_t>(system.f_type)) > 0;
  }
  return *is_local_;
}

absl::Status Folder::ForEach(
    const std::function<absl::Status(const char* leaf, int type)>& visit) {
  const int own = OpenUnnoticed(descriptor(), ".", kFolderFlags);
  if (own < 0) return SystemError("list the folder");
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(fdopendir(own), closedir);
  if (entries == nullptr) {
    close(own);
    return SystemError("list the folder");
  }
  for (;;) {
    errno = 0;
    const dirent* entry = readdir(entries.get());
    if (entry == nullptr) {
      return errno == 0 ? absl::OkStatus() : SystemError("list the folder");
    }
    const std::string_view leaf = entry->d_name;
    if (leaf == "." || leaf == "..") continue;
    int type = entry->d_type;
    if (type == DT_UNKNOWN) {
      struct stat status = {.st_mode = S_IFREG};
      fstatat(own, entry->d_name, &status, AT_SYMLINK_NOFOLLOW);
      type = IFTODT(status.st_mode);
    }
    SM4D_RETURN_IF_ERROR(visit(entry->d_name, type));
  }
}

absl::StatusOr<File> Folder::MakeTempFile(const std::string& leaf) {
  const int made = openat(descriptor(), leaf.c_str(),
                          O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (made < 0) return SystemError("make a file in the folder");
  File file(made, "the new file");
  if (flock(made, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return Error(Code::kAborted, "another job cleared the new file away");
  }
  return file;
}

absl::Status Folder::Sync() {
  // Some file systems have nothing to sync for a folder, and say EINVAL.
  if (fsync(descriptor()) != 0 && errno != EINVAL) {
    return SystemError("sync the folder");
  }
  if (parent_ != nullptr && !way_is_synced_) {
    SM4D_RETURN_IF_ERROR(parent_->Sync());
    way_is_synced_ = true;
  }
  return absl::OkStatus();
}

}  // namespace sm4d
