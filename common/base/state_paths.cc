#include "common/base/state_paths.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

namespace sm4d {

absl::StatusOr<std::filesystem::path> DefaultStateFolder() {
  using Path = std::filesystem::path;
  // The XDG specification says to ignore a relative path.
  const char* state = std::getenv("XDG_STATE_HOME");
  if (state != nullptr && state[0] == '/') return Path(state) / "sm4d";
  const char* home = std::getenv("HOME");
  if (home == nullptr || home[0] != '/') {
    const passwd* user = getpwuid(getuid());
    if (user == nullptr) {
      return Error(Code::kFailedPrecondition,
                   "there is no home folder to keep the state in; set "
                   "XDG_STATE_HOME");
    }
    home = user->pw_dir;
  }
  return Path(home) / ".local/state/sm4d";
}

}  // namespace sm4d
