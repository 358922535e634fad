// One file of a local store.

#ifndef SERVER_STORES_LOCAL_FILE_H_
#define SERVER_STORES_LOCAL_FILE_H_

#include <memory>
#include <string>

#include "server/stores/local_folder.h"
#include "server/stores/store.h"

namespace sm4d {

absl::Status SpecialFileError();
absl::Status ChangedError();

class LocalFile : public StoredObject {
 public:
  // One that may be replaced stays locked, so jobs keep out of each other's
  // way.
  static absl::StatusOr<std::unique_ptr<LocalFile>> Open(Folder::Pointer folder,
                                                         std::string leaf,
                                                         Intent intent);

  LocalFile(Folder::Pointer folder, std::string leaf, File file,
            const struct stat& status, Intent intent, bool is_writable);

  absl::Status ReadAt(uint64_t offset, MutableBytes buffer) override;

  // Whether its name still leads to it, and it is as it was.
  bool IsUnchanged() const;
  // The same, once it has been moved to `aside`; and that nobody who could
  // write to it has it open.
  bool IsSafeToDrop(const std::string& aside) const;

  // Gives `copy` its owner, extended attributes, mode and times. Unless
  // `must_keep_all`, what the daemon may not set is passed over.
  absl::Status CopyAttributes(const File& copy, bool must_keep_all) const;

  const Folder::Pointer& folder() const { return folder_; }
  const std::string& leaf() const { return leaf_; }
  const File& file() const { return file_; }
  const struct stat& status() const { return status_; }
  bool is_writable() const { return is_writable_; }

 private:
  bool HasContentOf(const struct stat& now) const;

  const Folder::Pointer folder_;
  const std::string leaf_;
  const File file_;
  const struct stat status_;
  const Intent intent_;
  const bool is_writable_;
};

}  // namespace sm4d

#endif  // SERVER_STORES_LOCAL_FILE_H_
