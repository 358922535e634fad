#include "server/stores/local/session.h"

#include <algorithm>
#include <map>

#include "server/stores/local/draft.h"
#include "server/stores/local/journal.h"
#include "server/stores/names.h"

namespace sm4d {
namespace {

struct PatchDraft : Draft {
  absl::Status Append(Bytes /*bytes*/) override {
    return Error(Code::kInternal, "a header's patch has no body");
  }

  HeaderPatch patch = {};
};

absl::Status CheckFileName(std::string_view name) {
  SM4D_RETURN_IF_ERROR(CheckObjectName(name));
  if (name.empty() || name.starts_with('/') || name.ends_with('/') ||
      name.find("//") != std::string_view::npos ||
      TempFileKind(LeafOf(name)) != TempFile::kNone) {
    return Error(Code::kInvalidArgument,
                 "a file cannot have that name: it has an empty component, or "
                 "is one that jobs keep for their own use");
  }
  return absl::OkStatus();
}

std::string_view FolderPathOf(std::string_view name) {
  return name.substr(
      0, name.size() - std::min(name.size(), LeafOf(name).size() + 1));
}

void CommitFiles(std::span<Draft* const> drafts,
                 std::vector<absl::Status>& results) {
  const auto for_each = [&](auto step) {
    for (size_t i = 0; i < drafts.size(); ++i) {
      auto* draft = dynamic_cast<LocalDraft*>(drafts[i]);
      if (draft != nullptr && results[i].ok()) {
        results[i] = std::invoke(step, *draft);
      }
    }
  };
  for_each(&LocalDraft::Finish);
  for_each(&LocalDraft::Sync);
  for_each(&LocalDraft::Publish);
  std::map<Folder*, absl::Status> synced;
  for_each([&](const LocalDraft& draft) {
    const auto [place, is_new] = synced.try_emplace(&draft.folder());
    if (is_new) place->second = draft.folder().Sync();
    return place->second;
  });
}

void CommitPatches(std::span<Draft* const> drafts,
                   std::vector<absl::Status>& results) {
  std::map<Folder*, std::vector<HeaderPatch*>> by_folder;
  for (Draft* draft : drafts) {
    if (auto* header = dynamic_cast<PatchDraft*>(draft)) {
      by_folder[header->patch.file->folder().get()].push_back(&header->patch);
    }
  }
  for (const auto& [folder, patches] : by_folder) ApplyPatches(patches);
  for (size_t i = 0; i < drafts.size(); ++i) {
    if (const auto* header = dynamic_cast<PatchDraft*>(drafts[i])) {
      results[i] = header->patch.result;
    }
  }
}

class LocalSession : public StoreSession {
 public:
  LocalSession(absl::StatusOr<Folder::Pointer> root, StorePolicy policy)
      : root_(std::move(root)), policy_(policy) {}

  absl::StatusOr<std::unique_ptr<StoredObject>> Open(std::string_view name,
                                                     std::string_view revision,
                                                     Intent intent) override {
    if (!revision.empty()) {
      return Error(Code::kInvalidArgument, "a local file has no revisions");
    }
    SM4D_RETURN_IF_ERROR(Enter(
        name, [&](std::string_view path) { return (*root_)->Find(path); }));
    return LocalFile::Open(folder_, std::string(LeafOf(name)), intent,
                           policy_.no_other_writers);
  }

  absl::StatusOr<std::unique_ptr<Draft>> Create(
      const DraftPlan& plan) override {
    return CreateFile(plan);
  }

  absl::StatusOr<std::unique_ptr<Draft>> CreateWithHeader(
      const DraftPlan& plan, const ObjectHeader& header) override {
    auto* source = dynamic_cast<LocalFile*>(plan.source);
    if (source == nullptr) return absl::UnimplementedError("not a local file");
    if (source == plan.replaces && source->is_writable()) {
      auto draft = std::make_unique<PatchDraft>();
      HeaderPatch& patch = draft->patch;
      patch = {.file = source, .after = header};
      SM4D_RETURN_IF_ERROR(source->ReadAt(
          0, {reinterpret_cast<uint8_t*>(&patch.before), sizeof(header)}));
      if (patch.before.salt != header.salt) return ChangedError();
      return draft;
    }
    SM4D_ASSIGN_OR_RETURN(std::unique_ptr<LocalDraft> draft, CreateFile(plan));
    SM4D_RETURN_IF_ERROR(draft->Append(header.bytes()));
    SM4D_RETURN_IF_ERROR(draft->AppendRestOf(*source, sizeof(header)));
    return draft;
  }

  std::vector<absl::Status> Commit(std::span<Draft* const> drafts) override {
    std::vector<absl::Status> results(drafts.size());
    CommitFiles(drafts, results);
    CommitPatches(drafts, results);
    return results;
  }

  absl::Status Remove(StoredObject& object) override {
    return RemoveIfUnchanged(static_cast<const LocalFile&>(object));
  }

  absl::Status MakeFolder(std::string_view name, StoreSession& sources,
                          std::string_view source_name) override {
    SM4D_RETURN_IF_ERROR(root_.status());
    if ((*root_)->Find(name).ok()) return absl::OkStatus();
    Folder::Pointer like;
    if (const auto* local = dynamic_cast<const LocalSession*>(&sources)) {
      SM4D_RETURN_IF_ERROR(local->root_.status());
      SM4D_ASSIGN_OR_RETURN(like, (*local->root_)->Find(source_name));
    }
    SM4D_ASSIGN_OR_RETURN(
        const Folder::Pointer made,
        (*root_)->FindOrMake(name, like.get(), policy_.is_private));
    return made->Sync();
  }

 private:
  // Makes folder_ the one that holds `name`. Neighbours mostly share it.
  absl::Status Enter(std::string_view name, auto find) {
    SM4D_RETURN_IF_ERROR(root_.status());
    SM4D_RETURN_IF_ERROR(CheckFileName(name));
    const std::string_view path = FolderPathOf(name);
    if (folder_ != nullptr && path == path_) return absl::OkStatus();
    SM4D_ASSIGN_OR_RETURN(folder_, find(path));
    path_ = path;
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<LocalDraft>> CreateFile(
      const DraftPlan& plan) {
    if (plan.replaces != nullptr) {
      return LocalDraft::Create(
          static_cast<const LocalFile*>(plan.replaces)->folder(), plan,
          policy_.is_private);
    }
    const auto* like = dynamic_cast<const LocalFile*>(plan.source);
    SM4D_RETURN_IF_ERROR(Enter(plan.name, [&](std::string_view path) {
      return (*root_)->FindOrMake(
          path, like == nullptr ? nullptr : like->folder().get(),
          policy_.is_private);
    }));
    return LocalDraft::Create(folder_, plan, policy_.is_private);
  }

  const absl::StatusOr<Folder::Pointer> root_;
  const StorePolicy policy_;
  std::string path_;
  Folder::Pointer folder_;
};

}  // namespace

std::unique_ptr<StoreSession> NewLocalSession(
    absl::StatusOr<Folder::Pointer> root, StorePolicy policy) {
  return std::make_unique<LocalSession>(std::move(root), policy);
}

}  // namespace sm4d
