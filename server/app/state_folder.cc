#include "server/app/state_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>

namespace sm4d {
namespace {

// Durably, or a power cut could take the folder and the keys in it.
absl::Status MakeFolders(const std::filesystem::path& folder) {
  std::filesystem::path parent = ".";
  std::filesystem::path made;
  for (const std::filesystem::path& part : folder) {
    made /= part;
    std::error_code unreadable;
    if (!std::filesystem::exists(made, unreadable)) {
      if (mkdir(made.c_str(), 0700) != 0 && errno != EEXIST) {
        return FileError("make the state folder", folder.native());
      }
      SM4D_RETURN_IF_ERROR(SyncFolder(parent));
    }
    parent = made;
  }
  return absl::OkStatus();
}

}  // namespace

// The lock is on the folder itself, since a lock file could be deleted.
absl::StatusOr<File> ClaimStateFolder(const std::filesystem::path& folder) {
  SM4D_RETURN_IF_ERROR(MakeFolders(folder));
  SM4D_ASSIGN_OR_RETURN(File lock, File::Open(folder, O_RDONLY | O_DIRECTORY));
  if (flock(lock.descriptor(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno != EWOULDBLOCK) return FileError("lock", folder.native());
  return Error(Code::kFailedPrecondition,
               "another sm4d is already running on the state folder {}; stop "
               "it, or choose another folder with --state",
               Quoted(folder.native()));
}

}  // namespace sm4d
