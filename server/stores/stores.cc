#include "server/stores/stores.h"

#include "server/stores/local/local.h"
#include "server/stores/names.h"
#include "server/stores/s3/s3.h"

namespace sm4d {

absl::StatusOr<StorePath> StorePath::Parse(std::string_view text) {
  const size_t colon = text.find(':');
  if (colon == 0 || colon == std::string_view::npos ||
      text.starts_with("s3://")) {
    return Error(Code::kInvalidArgument,
                 "{} is not STORE:PREFIX; give the name of one of the daemon's "
                 "stores, a colon and perhaps a path, as in archive:2024/logs",
                 Quoted(text));
  }
  StorePath path = {.store = std::string(text.substr(0, colon))};
  for (std::string_view rest = text.substr(colon + 1); !rest.empty();) {
    const std::string_view part = TakeComponent(rest);
    if (part != ".") path.prefix = JoinNames(path.prefix, part);
  }
  SM4D_RETURN_IF_ERROR(CheckObjectName(path.prefix));
  return path;
}

absl::StatusOr<Stores> Stores::Open(
    const StoresOptions& options, const std::filesystem::path& state,
    std::span<const std::filesystem::path> own_files) {
  SM4D_ASSIGN_OR_RETURN(const OwnFiles own, OwnFiles::Find(state, own_files));
  Stores opened;
  for (const auto& [name, settings] : options) {
    auto store = settings.bucket.empty() ? OpenLocalStore(settings.folder, own)
                                         : OpenS3Store(settings);
    if (!store.ok()) {
      return Error(store.status().code(), "store {}: {}", name,
                   MessageOf(store.status()));
    }
    opened.stores_.emplace(name, *std::move(store));
  }
  return opened;
}

absl::StatusOr<Store*> Stores::Find(std::string_view name) const {
  const auto found = stores_.find(name);
  if (found != stores_.end()) return found->second.get();
  return Error(Code::kNotFound,
               "the daemon has no store named {}; start sm4d with --store "
               "NAME=DIR, or name one in its settings",
               Quoted(name));
}

}  // namespace sm4d
