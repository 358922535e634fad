// A new file in a local store, hidden until it takes its name. Replacing or
// removing a file leaves its folder's time as it was.

#ifndef SERVER_STORES_LOCAL_DRAFT_H_
#define SERVER_STORES_LOCAL_DRAFT_H_

#include <string>

#include "server/stores/local/file.h"

namespace sm4d {

class LocalDraft : public Draft {
 public:
  static absl::StatusOr<std::unique_ptr<LocalDraft>> Create(
      Folder::Pointer folder, const DraftPlan& plan, bool is_private);

  LocalDraft(Folder::Pointer folder, std::string hidden, File file,
             const DraftPlan& plan, bool is_private);
  ~LocalDraft() override;

  absl::Status Append(Bytes bytes) override { return file_.Write(bytes); }
  // Within the kernel, which may share the blocks.
  absl::Status AppendRestOf(const LocalFile& source, uint64_t offset);

  // Committing is these three in turn, and then the folder's Sync.
  absl::Status Finish();
  absl::Status Sync() const { return file_.Sync(); }
  absl::Status Publish();

  Folder& folder() const { return *folder_; }

 private:
  absl::Status PublishAsNew();
  absl::Status PublishOver(const LocalFile& old);
  absl::Status PublishWithoutExchange(const LocalFile& old);

  const Folder::Pointer folder_;
  // Empty once there is nothing to remove.
  std::string hidden_;
  const File file_;
  const std::string leaf_;
  StoredObject* const source_;
  StoredObject* const replaces_;
  const bool is_private_;
};

// It fails, and nothing is lost, if the file has changed or is not idle.
absl::Status RemoveIfUnchanged(const LocalFile& file);

}  // namespace sm4d

#endif  // SERVER_STORES_LOCAL_DRAFT_H_
