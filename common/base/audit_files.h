// The names that the daemon gives to its audit log's older files.

#ifndef COMMON_BASE_AUDIT_FILES_H_
#define COMMON_BASE_AUDIT_FILES_H_

#include <cstdint>
#include <filesystem>
#include <map>

namespace sm4d {

// "audit-000000000123.jsonl" for "audit.jsonl". If `log` is a symbolic link,
// the name is made from its target.
std::filesystem::path RotatedAuditFile(const std::filesystem::path& log,
                                       uint64_t number);

// Those that exist, by number, and so oldest first. Each may have ".gz" added.
std::map<uint64_t, std::filesystem::path> RotatedAuditFiles(
    const std::filesystem::path& log);

}  // namespace sm4d

#endif  // COMMON_BASE_AUDIT_FILES_H_
