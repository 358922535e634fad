#include "common/state_paths.h"

#include <absl/strings/ascii.h>
#include <pwd.h>
#include <sys/un.h>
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

absl::StatusOr<std::string> GrpcAddressOf(const std::filesystem::path& socket) {
  constexpr size_t kLongest = sizeof(sockaddr_un::sun_path) - 1;
  const std::string path = socket.native().starts_with("//")
                               ? socket.lexically_normal().native()
                               : socket.native();
  if (path.size() > kLongest) {
    return Error(
        Code::kInvalidArgument,
        "the socket path {} has {} bytes and the system allows {}; use "
        "a shorter or a relative path",
        Quoted(path), path.size(), kLongest);
  }
  std::string address = "unix:";
  for (const char c : path) {
    const bool plain = absl::ascii_isalnum(c) || c == '/' || c == '.';
    address += plain ? std::string(1, c)
                     : fmt::format("%{:02X}", static_cast<uint8_t>(c));
  }
  return address;
}

}  // namespace sm4d
