#include "client/cli/protected_files.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include <fstream>
#include <set>

#include "common/base/atomic_file.h"
#include "common/base/state_paths.h"

namespace sm4d::cli {
namespace {

namespace fs = std::filesystem;

std::set<fs::path>& KnownStateFolders() {
  static std::set<fs::path> folders = {"/var/lib/sm4d",
                                       DefaultStateFolder().value_or("/")};
  return folders;
}

// `target` is not itself a link. The last part of `listed` may be a pattern.
bool IsListedAs(const fs::path& target, const fs::path& listed) {
  const auto matches = [pattern = listed.filename()](const fs::path& path) {
    return fnmatch(pattern.c_str(), path.filename().c_str(), FNM_NOESCAPE) == 0;
  };
  std::error_code absent;
  if (fs::equivalent(target, listed, absent)) return true;
  // By name, since a database's side files come and go.
  if (matches(target) &&
      fs::equivalent(target.parent_path(), listed.parent_path(), absent)) {
    return true;
  }
  if (!fs::exists(target, absent) ||
      listed.filename().native().find('*') == std::string::npos) {
    return false;
  }
  for (fs::directory_iterator entry(listed.parent_path(), absent), end;
       entry != end; entry.increment(absent)) {
    if (matches(*entry) && fs::equivalent(target, *entry, absent)) return true;
  }
  return false;
}

// Anyone may leave a file of that name in a folder such as /tmp.
bool HasOwnList(const fs::path& state) {
  struct stat folder = {};
  struct stat list = {};
  return stat(ProtectedFilesIn(state).c_str(), &list) == 0 &&
         S_ISREG(list.st_mode) && stat(state.c_str(), &folder) == 0 &&
         (list.st_uid == folder.st_uid || (folder.st_mode & S_IWOTH) == 0);
}

}  // namespace

void ProtectFilesOfDaemon(std::string_view address) {
  constexpr std::string_view kScheme = "unix:";
  if (!address.starts_with(kScheme)) return;
  const auto socket = FollowLinks(address.substr(kScheme.size()));
  if (socket.ok()) KnownStateFolders().insert(socket->parent_path());
}

absl::Status CheckNotProtected(const fs::path& output) {
  std::error_code absent;
  if (fs::is_other(output, absent)) return absl::OkStatus();
  SM4D_ASSIGN_OR_RETURN(const fs::path target, FollowLinks(output));
  std::set<fs::path> states = KnownStateFolders();
  states.insert({target.parent_path(), ("." / output).parent_path()});
  for (const fs::path& state : states) {
    if (!HasOwnList(state)) continue;
    std::ifstream list(ProtectedFilesIn(state));
    for (std::string line; std::getline(list, line);) {
      if (!IsListedAs(target, state / line)) continue;
      return Error(Code::kAlreadyExists,
                   "{} is one of the daemon's own files, listed as {} in {}, "
                   "so it was left alone; choose another name",
                   Quoted(output.native()), Quoted(line),
                   Quoted(ProtectedFilesIn(state).native()));
    }
  }
  return absl::OkStatus();
}

}  // namespace sm4d::cli
