// One file of a local store.

#ifndef SERVER_STORES_LOCAL_FILE_H_
#define SERVER_STORES_LOCAL_FILE_H_

#include <absl/functional/function_ref.h>

#include <memory>
#include <string>

#include "server/stores/local/folder.h"
#include "server/stores/store.h"

namespace sm4d {

absl::Status SpecialFileError();
absl::Status ChangedError();
// For a file of which it is not known whether another program is writing to it.
absl::Status NotShownIdleError(std::string_view why);

// How much of a file's attributes its copy takes.
enum class Keeping : uint8_t {
  kAll,
  // What the daemon may not set is passed over.
  kWhatIsAllowed,
  // So is whatever would let anyone but the owner in.
  kPrivate,
};

class LocalFile : public StoredObject {
 public:
  // One that may be replaced stays locked, so jobs keep out of each other's
  // way.
  static absl::StatusOr<std::unique_ptr<LocalFile>> Open(Folder::Pointer folder,
                                                         std::string leaf,
                                                         Intent intent,
                                                         bool no_other_writers);

  LocalFile(Folder::Pointer folder, std::string leaf, File file,
            const struct stat& status, Intent intent, bool is_writable,
            bool no_other_writers);

  absl::Status ReadAt(uint64_t offset, MutableBytes buffer) override;
  // If others have it open only to read, it stops being writable here.
  absl::Status CheckIdle() override;

  // Runs `work` if no other program has the file open for writing, and keeps
  // them from opening it so meanwhile. Where the kernel cannot tell, it takes
  // the user's word. A file that is writable here must have no readers either.
  absl::Status WhileIdle(absl::FunctionRef<absl::Status()> work) const;

  // Whether its name still leads to it, and it is as it was.
  bool IsUnchanged() const;
  // Both of the above, before it is moved away and once it is at `aside`.
  absl::Status CheckSafeToMove() const;
  absl::Status CheckSafeToDrop(const std::string& aside) const;

  // Gives `copy` its owner, extended attributes, mode and times.
  absl::Status CopyAttributes(const File& copy, Keeping keeping) const;

  const Folder::Pointer& folder() const { return folder_; }
  const std::string& leaf() const { return leaf_; }
  const File& file() const { return file_; }
  const struct stat& status() const { return status_; }
  bool is_writable() const { return is_writable_; }
  bool has_no_other_writers() const { return no_other_writers_; }

 private:
  bool HasContentOf(const struct stat& now) const;

  const Folder::Pointer folder_;
  const std::string leaf_;
  File file_;
  const struct stat status_;
  const Intent intent_;
  bool is_writable_;
  const bool no_other_writers_;
};

}  // namespace sm4d

#endif  // SERVER_STORES_LOCAL_FILE_H_
