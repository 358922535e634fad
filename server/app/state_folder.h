// The folder that holds a daemon's keys and socket.

#ifndef SERVER_APP_STATE_FOLDER_H_
#define SERVER_APP_STATE_FOLDER_H_

#include <filesystem>

#include "common/base/file.h"

namespace sm4d {

// Makes the folder, with mode 0700, if there is none, and locks it against
// other daemons for as long as the result is open. The lock dies with the
// process, however that ends.
absl::StatusOr<File> ClaimStateFolder(const std::filesystem::path& folder);

}  // namespace sm4d

#endif  // SERVER_APP_STATE_FOLDER_H_
