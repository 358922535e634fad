#include "server/keys/backup/backup_folder.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

#include "common/base/atomic_file.h"
#include "common/format/backup_layout.h"
#include "server/keys/named_key.h"

namespace sm4d {
namespace {

// Such as sm4d-20300102T030405.000006Z.backup, so that names sort by age.
std::string NameFor(const BackupLayout& backup) {
  std::string time = UtcText(backup.created_at());
  std::erase_if(time, [](char c) { return c == '-' || c == ':' || c == 'Z'; });
  return fmt::format("sm4d-{}.{:06}Z.backup", time,
                     backup.created_microseconds % 1'000'000);
}

}  // namespace

absl::Status BackupFolder::Check() const {
  if (access((path_ / ".").c_str(), W_OK) == 0) return absl::OkStatus();
  return FileError("write in", path_.native());
}

absl::Status BackupFolder::Add(Bytes backup) {
  SM4D_ASSIGN_OR_RETURN(const BackupLayout layout, BackupLayout::Parse(backup));
  const std::string name = NameFor(layout);
  const std::filesystem::path file = path_ / name;
  SM4D_ASSIGN_OR_RETURN(const auto out, AtomicFile::Create(file, 0600));
  SM4D_RETURN_IF_ERROR(out->file().Write(backup));
  // A rename, since some network file systems have no links.
  absl::Status status = out->PublishOverExisting();
  if (status.ok()) {
    status = database_.Transact([&] {
      return database_.Execute(
          "INSERT INTO backup_files "
          "SELECT COALESCE(MAX(position), 0) + 1, $1 FROM backup_files",
          {name});
    });
  }
  if (!status.ok()) {
    // Or each retry would leave a file that is never pruned.
    unlink(file.c_str());
    return status;
  }
  newest_ = file;
  if (const absl::Status pruned = Prune(); !pruned.ok()) {
    spdlog::warn("an old backup was left: {}", MessageOf(pruned));
  }
  return absl::OkStatus();
}

absl::Status BackupFolder::Prune() {
  std::vector<std::pair<int64_t, std::string>> old;
  SM4D_RETURN_IF_ERROR(database_.Execute(
      "SELECT position, name FROM backup_files "
      "WHERE position <= (SELECT MAX(position) FROM backup_files) - $1 "
      "ORDER BY position",
      {static_cast<int64_t>(kept_)}, [&](const SqlRow& row) {
        old.emplace_back(row.Integer(0), row.Text(1));
        return absl::OkStatus();
      }));
  if (old.empty()) return absl::OkStatus();
  // A folder may refuse removals on purpose, so each is tried only once.
  absl::Status status;
  for (const auto& [position, name] : old) {
    // The database could have been made to name any file.
    if (!name.ends_with("Z.backup") || name.find('/') != std::string::npos ||
        name.find('\0') != std::string::npos) {
      continue;
    }
    const std::filesystem::path file = path_ / name;
    if (file != newest_ && unlink(file.c_str()) != 0 && errno != ENOENT) {
      status.Update(FileError("remove", file.native()));
    }
  }
  status.Update(database_.Transact([&] {
    return database_.Execute("DELETE FROM backup_files WHERE position <= $1",
                             {old.back().first});
  }));
  return status;
}

bool BackupFolder::LostNewest() const {
  return !newest_.empty() && access(newest_.c_str(), F_OK) != 0;
}

}  // namespace sm4d
