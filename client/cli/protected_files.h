// Keeps outputs off the files that a daemon cannot lose. Each daemon lists
// those in its state folder, so this works whether or not it is running.

#ifndef CLIENT_CLI_PROTECTED_FILES_H_
#define CLIENT_CLI_PROTECTED_FILES_H_

#include <filesystem>
#include <string_view>

#include "common/base/status.h"

namespace sm4d::cli {

// Adds the state folder behind `address` to those whose lists are read: the
// usual two, and the output's own folder. Not thread-safe.
void ProtectFilesOfDaemon(std::string_view address);

// Fails if `output` is such a file, under any name or link.
absl::Status CheckNotProtected(const std::filesystem::path& output);

}  // namespace sm4d::cli

#endif  // CLIENT_CLI_PROTECTED_FILES_H_
