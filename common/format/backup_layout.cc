#include "common/format/backup_layout.h"

#include "common/base/big_endian.h"
#include "common/base/typing.h"

namespace sm4d {
namespace {

constexpr std::string_view kMagic = "SM4B";
constexpr uint8_t kVersion = 1;
constexpr size_t kCreatedOffset = 5;
constexpr size_t kWrappedOffset = 13;
// The start of the year 10000.
constexpr uint64_t kEndOfTime = 253'402'300'800'000'000;

}  // namespace

bool StartsAsBackup(Bytes start) {
  return start.size() >= kBackupHeaderBytes &&
         AsText(start).starts_with(kMagic) && start[kMagic.size()] == kVersion;
}

std::string BackupHeader(int64_t created_microseconds, Bytes wrapped) {
  std::string header(kMagic);
  header.push_back(kVersion);
  AppendBigEndian<uint64_t>(created_microseconds, header);
  return header.append(AsText(wrapped));
}

absl::StatusOr<BackupLayout> BackupLayout::Parse(Bytes backup) {
  if (!AsText(backup).starts_with(kMagic)) {
    return Error(Code::kInvalidArgument,
                 "this is not an sm4d backup; those come from `sm4ctl backup "
                 "create` or from the backup folder{}",
                 RewritingHint(AsText(backup), kMagic));
  }
  if (backup.size() < kBackupHeaderBytes) return DamagedBackup();
  if (backup[kMagic.size()] != kVersion) {
    return Error(Code::kInvalidArgument,
                 "the backup has format version {}, and this sm4d knows only "
                 "{}; use a newer sm4d",
                 backup[kMagic.size()], kVersion);
  }
  const auto created = LoadBigEndian<uint64_t>(&backup[kCreatedOffset]);
  const Bytes header = backup.first(kBackupHeaderBytes);
  const Bytes wrapped = header.subspan(kWrappedOffset);
  const Bytes body = backup.subspan(kBackupHeaderBytes);
  const auto root_key_id = KeyIdOfRecord(wrapped, RecordType::kValue);
  const auto backup_key_id = KeyIdOfRecord(body, RecordType::kValue);
  if (created >= kEndOfTime || !root_key_id.ok() || !backup_key_id.ok()) {
    return DamagedBackup();
  }
  return BackupLayout{.created_microseconds = static_cast<int64_t>(created),
                      .root_key_id = *root_key_id,
                      .backup_key_id = *backup_key_id,
                      .header = header,
                      .wrapped = wrapped,
                      .body = body};
}

absl::Status DamagedBackup() {
  return Error(Code::kInvalidArgument,
               "the backup is damaged or cut short; use another copy");
}

}  // namespace sm4d
