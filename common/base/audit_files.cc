#include "common/base/audit_files.h"

#include <fmt/format.h>

#include <charconv>
#include <string>

namespace sm4d {
namespace {

namespace fs = std::filesystem;

fs::path Resolved(const fs::path& log) {
  std::error_code missing;
  const fs::path target = fs::canonical(log, missing);
  return missing ? log : target;
}

}  // namespace

fs::path RotatedAuditFile(const fs::path& log, uint64_t number) {
  fs::path file = Resolved(log);
  return file.replace_filename(fmt::format("{}-{:012}{}", file.stem().native(),
                                           number, file.extension().native()));
}

std::map<uint64_t, fs::path> RotatedAuditFiles(const fs::path& log) {
  const fs::path live = Resolved(log);
  const std::string prefix = live.stem().native() + "-";
  std::map<uint64_t, fs::path> files;
  std::error_code unreadable;
  for (fs::directory_iterator entry(live.parent_path(), unreadable), end;
       entry != end; entry.increment(unreadable)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(prefix)) continue;
    uint64_t number = 0;
    std::from_chars(&name[prefix.size()], name.data() + name.size(), number);
    const std::string plain = RotatedAuditFile(live, number).filename();
    // While gzip is at work there are both, and only the plain one is whole.
    if (name == plain) files[number] = entry->path();
    if (name == plain + ".gz") files.emplace(number, entry->path());
  }
  return files;
}

}  // namespace sm4d
