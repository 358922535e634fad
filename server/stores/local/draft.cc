#include "server/stores/local/draft.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <optional>

#include "common/base/atomic_file.h"
#include "server/stores/names.h"

namespace sm4d {
namespace {

bool Rename(const Folder& folder, const std::string& from,
            const std::string& to, unsigned flags) {
  return renameat2(folder.descriptor(), from.c_str(), folder.descriptor(),
                   to.c_str(), flags) == 0;
}

// NFS, for one, takes no flags for a rename.
bool LacksRenameFlags() { return errno == EINVAL || errno == ENOSYS; }

bool RenameToFreeName(const Folder& folder, const std::string& from,
                      const std::string& to) {
  return sm4d::RenameToFreeName(folder.descriptor(), from.c_str(), to.c_str());
}

absl::Status ReplacingError() {
  return errno == ENOENT ? ChangedError() : SystemError("replace it");
}

// Under a name that no sweep removes.
absl::Status KeepNewerContent(const Folder& folder, const std::string& aside) {
  const std::string kept = aside + ".kept";
  return Error(Code::kDataLoss,
               "something else wrote to it, and that content could not be put "
               "back; it is beside it, as {}",
               Rename(folder, aside, kept, 0) ? kept : aside);
}

absl::Status Unlink(const Folder& folder, const std::string& leaf) {
  if (unlinkat(folder.descriptor(), leaf.c_str(), 0) == 0 || errno == ENOENT) {
    return absl::OkStatus();
  }
  return SystemError("remove the old file");
}

}  // namespace

absl::StatusOr<std::unique_ptr<LocalDraft>> LocalDraft::Create(
    Folder::Pointer folder, const DraftPlan& plan, bool is_private) {
  std::string hidden = NewTempName(TempFile::kDraft);
  std::optional<Folder::KeptTime> kept;
  if (plan.replaces != nullptr) kept.emplace(*folder);
  SM4D_ASSIGN_OR_RETURN(File file, folder->MakeTempFile(hidden));
  kept.reset();
  return std::make_unique<LocalDraft>(std::move(folder), std::move(hidden),
                                      std::move(file), plan, is_private);
}

LocalDraft::LocalDraft(Folder::Pointer folder, std::string hidden, File file,
                       const DraftPlan& plan, bool is_private)
    : folder_(std::move(folder)),
      hidden_(std::move(hidden)),
      file_(std::move(file)),
      leaf_(LeafOf(plan.name)),
      source_(plan.source),
      replaces_(plan.replaces),
      is_private_(is_private) {}

LocalDraft::~LocalDraft() {
  if (hidden_.empty()) return;
  const Folder::KeptTime kept(*folder_);
  Unlink(*folder_, hidden_).IgnoreError();
}

absl::Status LocalDraft::AppendRestOf(const LocalFile& source,
                                      uint64_t offset) {
  const int from = source.file().descriptor();
  for (auto at = static_cast<off_t>(offset); at < source.status().st_size;) {
    const size_t rest = source.size - at;
    ssize_t count =
        copy_file_range(from, &at, file_.descriptor(), nullptr, rest, 0);
    if (count < 0 && (errno == EXDEV || errno == ENOTSUP || errno == EINVAL ||
                      errno == ENOSYS)) {
      count = sendfile(file_.descriptor(), from, &at, rest);
    }
    if (count < 0 && errno != EINTR) return SystemError("copy it");
    if (count == 0) return ChangedError();
  }
  return source.IsUnchanged() ? absl::OkStatus() : ChangedError();
}

absl::Status LocalDraft::Finish() {
  if (const auto* local = dynamic_cast<const LocalFile*>(source_)) {
    const Keeping of_copy =
        is_private_ ? Keeping::kPrivate : Keeping::kWhatIsAllowed;
    SM4D_RETURN_IF_ERROR(local->CopyAttributes(
        file_, source_ == replaces_ ? Keeping::kAll : of_copy));
  } else {
    const std::array times = {source_->modified, source_->modified};
    if (futimens(file_.descriptor(), times.data()) != 0) {
      return SystemError("keep its times");
    }
  }
  // With the writes of all drafts under way, their syncs share the wait.
  sync_file_range(file_.descriptor(), 0, 0, SYNC_FILE_RANGE_WRITE);
  return absl::OkStatus();
}

absl::Status LocalDraft::Publish() {
  return replaces_ == nullptr
             ? PublishAsNew()
             : PublishOver(static_cast<const LocalFile&>(*replaces_));
}

absl::Status LocalDraft::PublishAsNew() {
  if (!RenameToFreeName(*folder_, hidden_, leaf_)) {
    return errno == EEXIST || errno == ENOENT
               ? ChangedError()
               : SystemError("give the new file its name");
  }
  hidden_.clear();
  return absl::OkStatus();
}

// Exchanging the two shows what the name held at that very moment.
absl::Status LocalDraft::PublishOver(const LocalFile& old) {
  const Folder::KeptTime kept(*folder_);
  SM4D_RETURN_IF_ERROR(old.CheckSafeToMove());
  if (!Rename(*folder_, hidden_, leaf_, RENAME_EXCHANGE)) {
    return LacksRenameFlags() ? PublishWithoutExchange(old) : ReplacingError();
  }
  absl::Status safe = old.CheckSafeToDrop(hidden_);
  if (safe.ok()) {
    SM4D_RETURN_IF_ERROR(Unlink(*folder_, hidden_));
    hidden_.clear();
    return absl::OkStatus();
  }
  if (!Rename(*folder_, hidden_, leaf_, RENAME_EXCHANGE)) {
    return KeepNewerContent(*folder_, std::exchange(hidden_, {}));
  }
  SM4D_RETURN_IF_ERROR(folder_->Sync());
  return safe;
}

// A plain rename would drop whatever was written since the last look.
absl::Status LocalDraft::PublishWithoutExchange(const LocalFile& old) {
  if (!old.has_no_other_writers()) {
    return NotShownIdleError(
        "its file system cannot exchange two files (RENAME_EXCHANGE)");
  }
  SM4D_RETURN_IF_ERROR(old.CheckSafeToMove());
  if (!Rename(*folder_, hidden_, leaf_, 0)) return ReplacingError();
  hidden_.clear();
  return absl::OkStatus();
}

absl::Status RemoveIfUnchanged(const LocalFile& file) {
  Folder& folder = *file.folder();
  const Folder::KeptTime kept(folder);
  SM4D_RETURN_IF_ERROR(file.CheckSafeToMove());
  const std::string aside = NewTempName(TempFile::kDraft);
  if (!Rename(folder, file.leaf(), aside, 0)) return SystemError("remove it");
  absl::Status safe = file.CheckSafeToDrop(aside);
  if (safe.ok()) return Unlink(folder, aside);
  if (!RenameToFreeName(folder, aside, file.leaf())) {
    return KeepNewerContent(folder, aside);
  }
  SM4D_RETURN_IF_ERROR(folder.Sync());
  return safe;
}

}  // namespace sm4d
