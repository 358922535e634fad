// Stores in local folders.

#ifndef SERVER_STORES_LOCAL_LOCAL_H_
#define SERVER_STORES_LOCAL_LOCAL_H_

#include <filesystem>
#include <memory>

#include "server/stores/local/own_files.h"
#include "server/stores/store.h"

namespace sm4d {

// Below `root`, it follows no symbolic link and keeps away from `own`.
absl::StatusOr<std::unique_ptr<Store>> OpenLocalStore(
    const std::filesystem::path& root, const OwnFiles& own);

}  // namespace sm4d

#endif  // SERVER_STORES_LOCAL_LOCAL_H_
