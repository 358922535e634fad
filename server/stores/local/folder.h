// The folders of a local store. Each is opened from the one above, so no name
// or link can lead outside.

#ifndef SERVER_STORES_LOCAL_FOLDER_H_
#define SERVER_STORES_LOCAL_FOLDER_H_

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/file.h"
#include "server/stores/local/own_files.h"

namespace sm4d {

// Reads: cannot `action`: the text of errno. It is never kNotFound.
absl::Status SystemError(std::string_view action);
absl::Status SymbolicLinkError();

inline bool IsSameTime(const timespec& a, const timespec& b) {
  return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

// As openat, but it leaves the access time alone if it may.
int OpenUnnoticed(int folder, const char* leaf, int flags);

// The hidden files that work in progress keeps beside its targets. Their maker
// holds a lock on each, so one that can be locked was left behind.
enum class TempFile : uint8_t { kNone, kDraft, kJournal };
TempFile TempFileKind(std::string_view leaf);
std::string NewTempName(TempFile kind);

// For one thread.
class Folder : public std::enable_shared_from_this<Folder> {
 public:
  using Pointer = std::shared_ptr<Folder>;

  // What is done to a folder's entries while this lasts leaves its modification
  // time as it was, if the daemon may set that. They take turns on one folder,
  // so each should cover no more than a rename or two.
  class KeptTime {
   public:
    explicit KeptTime(Folder& folder);
    ~KeptTime();

   private:
    Folder& folder_;
    const std::scoped_lock<std::mutex> turn_;
    const absl::StatusOr<struct stat> before_;
  };

  static absl::StatusOr<Pointer> OpenRoot(const std::filesystem::path& root,
                                          const OwnFiles& own);

  Folder(File file, const struct stat& status, const OwnFiles& own,
         Pointer parent)
      : file_(std::move(file)),
        status_(status),
        own_(own),
        parent_(std::move(parent)) {}

  int descriptor() const { return file_.descriptor(); }
  bool IsDaemonsOwn(const char* leaf) const { return own_.Has(status_, leaf); }

  // kNotFound if `leaf` is missing, or is a file; kPermissionDenied if it is
  // the state folder.
  absl::StatusOr<Pointer> Child(const std::string& leaf);
  absl::StatusOr<Pointer> Find(std::string_view path);
  // What is missing takes the mode and owner of `like`, or of the folder as far
  // above that. `like` may be null.
  absl::StatusOr<Pointer> FindOrMake(std::string_view path, const Folder* like,
                                     bool is_private);

  absl::Status TakeTimesOf(Folder& source);

  // Whether only this machine's kernel can write to its file system.
  bool IsOnLocalFileSystem();

  // `type` is a DT_ constant, and never DT_UNKNOWN.
  absl::Status ForEach(
      const std::function<absl::Status(const char* leaf, int type)>& visit);

  // A new, locked file.
  absl::StatusOr<File> MakeTempFile(const std::string& leaf);

  // Makes its entries durable, and the way to it from the root.
  absl::Status Sync();

 private:
  // Shared by all that have this folder open.
  std::mutex& times_mutex();

  File file_;
  struct stat status_;
  const OwnFiles& own_;
  Pointer parent_;
  bool way_is_synced_ = false;
  std::optional<bool> is_local_;
  std::shared_ptr<std::mutex> times_mutex_;
};

}  // namespace sm4d

#endif  // SERVER_STORES_LOCAL_FOLDER_H_
