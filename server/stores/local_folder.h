// The folders of a local store. Each is opened from the one above, so no name
// or link can lead outside.

#ifndef SERVER_STORES_LOCAL_FOLDER_H_
#define SERVER_STORES_LOCAL_FOLDER_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "common/file.h"

namespace sm4d {

// Reads: cannot `action`: the text of errno. It is never kNotFound.
absl::Status SystemError(std::string_view action);
absl::Status SymbolicLinkError();

// The hidden files that work in progress keeps beside its targets. Their maker
// holds a lock on each, so one that can be locked was left behind.
enum class Scrap : uint8_t { kNone, kDraft, kJournal };
Scrap ScrapNamed(std::string_view leaf);
std::string NewScrapName(Scrap kind);

// For one thread.
class Folder : public std::enable_shared_from_this<Folder> {
 public:
  using Pointer = std::shared_ptr<Folder>;

  static absl::StatusOr<Pointer> OpenRoot(const std::filesystem::path& root,
                                          const struct stat& forbidden);

  Folder(File file, const struct stat& status, const struct stat& forbidden,
         Pointer parent)
      : file_(std::move(file)),
        status_(status),
        forbidden_(forbidden),
        parent_(std::move(parent)) {}

  int descriptor() const { return file_.descriptor(); }

  // kNotFound if `leaf` is missing, or is a file; kPermissionDenied if it is
  // the forbidden folder.
  absl::StatusOr<Pointer> Child(const std::string& leaf);
  absl::StatusOr<Pointer> Find(std::string_view path);
  // What is missing takes the mode and owner of `like`, or of the folder as far
  // above that. `like` may be null.
  absl::StatusOr<Pointer> FindOrMake(std::string_view path, const Folder* like);

  // `type` is a DT_ constant, and never DT_UNKNOWN.
  absl::Status ForEach(
      const std::function<absl::Status(const char* leaf, int type)>& visit);

  // A new, locked file.
  absl::StatusOr<File> MakeScrap(const std::string& leaf);

  // Makes its entries durable, and the way to it from the root.
  absl::Status Sync();

 private:
  File file_;
  struct stat status_;
  const struct stat& forbidden_;
  Pointer parent_;
  bool way_is_synced_ = false;
};

}  // namespace sm4d

#endif  // SERVER_STORES_LOCAL_FOLDER_H_
