#include "server/stores/local_folder.h"

#include <absl/strings/ascii.h>
#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <random>
#include <system_error>

#include "server/stores/names.h"

namespace sm4d {
namespace {

constexpr std::string_view kScrapStart = ".sm4d-";
constexpr size_t kScrapDigits = 16;
constexpr int kFolderFlags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;

bool IsSameFile(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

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

Scrap ScrapNamed(std::string_view leaf) {
  if (!leaf.starts_with(kScrapStart)) return Scrap::kNone;
  leaf.remove_prefix(kScrapStart.size());
  const std::string_view digits = leaf.substr(0, kScrapDigits);
  if (!std::ranges::all_of(digits, absl::ascii_isxdigit)) return Scrap::kNone;
  leaf.remove_prefix(digits.size());
  if (leaf == ".tmp") return Scrap::kDraft;
  return leaf == ".journal" ? Scrap::kJournal : Scrap::kNone;
}

std::string NewScrapName(Scrap kind) {
  static std::atomic<uint64_t> next = [] {
    std::random_device random;
    return uint64_t{random()} << 32 | random();
  }();
  return fmt::format("{}{:016x}.{}", kScrapStart, next++,
                     kind == Scrap::kDraft ? "tmp" : "journal");
}

absl::StatusOr<Folder::Pointer> Folder::OpenRoot(
    const std::filesystem::path& root, const struct stat& forbidden) {
  const int descriptor = open(root.c_str(), kFolderFlags);
  if (descriptor < 0) return SystemError("open the store's folder");
  File file(descriptor, "the store's folder");
  SM4D_ASSIGN_OR_RETURN(const struct stat status, file.Stat());
  if (IsSameFile(status, forbidden)) return ForbiddenFolderError();
  return std::make_shared<Folder>(std::move(file), status, forbidden, nullptr);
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
  if (IsSameFile(status, forbidden_)) return ForbiddenFolderError();
  return std::make_shared<Folder>(std::move(file), status, forbidden_,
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
                                                   const Folder* like) {
  absl::StatusOr<Pointer> found = Find(path);
  if (!absl::IsNotFound(found.status())) return found;

  const std::string leaf(LeafOf(path));
  path.remove_suffix(std::min(path.size(), leaf.size() + 1));
  const bool like_has_parent = like != nullptr && like->parent_ != nullptr;
  SM4D_ASSIGN_OR_RETURN(
      const Pointer parent,
      FindOrMake(path, like_has_parent ? like->parent_.get() : like));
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
    fchmod(made, (model.st_mode & (has_owner ? 07777 : 01707)) | 0700);
  }
  return found;
}

absl::Status Folder::ForEach(
    const std::function<absl::Status(const char* leaf, int type)>& visit) {
  const int own = openat(descriptor(), ".", kFolderFlags);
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

absl::StatusOr<File> Folder::MakeScrap(const std::string& leaf) {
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
