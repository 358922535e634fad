// Where the daemon keeps its state, and so where clients find its socket.

#ifndef COMMON_BASE_STATE_PATHS_H_
#define COMMON_BASE_STATE_PATHS_H_

#include <filesystem>

#include "common/base/status.h"

namespace sm4d {

// $XDG_STATE_HOME/sm4d, or else ~/.local/state/sm4d.
absl::StatusOr<std::filesystem::path> DefaultStateFolder();

inline std::filesystem::path SocketIn(const std::filesystem::path& state) {
  return state / "sm4d.sock";
}

// The list of the files that the daemon cannot lose.
inline std::filesystem::path ProtectedFilesIn(
    const std::filesystem::path& state) {
  return state / "protected-files";
}

}  // namespace sm4d

#endif  // COMMON_BASE_STATE_PATHS_H_
