// Tells clients which files the daemon cannot lose, so that none of them is
// taken as an output. docs/formats.md has the list's format.

#ifndef SERVER_APP_PROTECTED_FILES_H_
#define SERVER_APP_PROTECTED_FILES_H_

#include <filesystem>
#include <vector>

#include "server/app/config.h"

namespace sm4d {

// Those that the settings name. The last part of each may be a pattern.
std::vector<std::filesystem::path> ProtectedFilesOf(
    const Config& config, const std::filesystem::path& settings_file);

// Writes the list into the state folder. A failure is only logged, since the
// daemon must start on a full disk.
void ListProtectedFiles(const Config& config,
                        const std::filesystem::path& settings_file);

}  // namespace sm4d

#endif  // SERVER_APP_PROTECTED_FILES_H_
