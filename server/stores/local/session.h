// Reading, replacing and removing the files of a local store.

#ifndef SERVER_STORES_LOCAL_SESSION_H_
#define SERVER_STORES_LOCAL_SESSION_H_

#include <memory>

#include "server/stores/local/folder.h"
#include "server/stores/store.h"

namespace sm4d {

// If `root` is an error, so is all that the session does.
std::unique_ptr<StoreSession> NewLocalSession(
    absl::StatusOr<Folder::Pointer> root, StorePolicy policy);

}  // namespace sm4d

#endif  // SERVER_STORES_LOCAL_SESSION_H_
