// The part of a backup that anyone can read. docs/keys.md defines the format.

#ifndef COMMON_FORMAT_BACKUP_LAYOUT_H_
#define COMMON_FORMAT_BACKUP_LAYOUT_H_

#include <string>

#include "common/format/layout.h"

namespace sm4d {

// header = "SM4B" 0x01 || created(8) || wrapped(65), and one record follows.
inline constexpr size_t kBackupHeaderBytes = 78;

bool StartsAsBackup(Bytes start);

// `wrapped` is the backup key under the root key.
std::string BackupHeader(int64_t created_microseconds, Bytes wrapped);

// Views into a backup. Nothing here has been authenticated.
struct BackupLayout {
  static absl::StatusOr<BackupLayout> Parse(Bytes backup);

  int64_t created_at() const { return created_microseconds / 1'000'000; }

  int64_t created_microseconds;
  KeyId root_key_id;
  KeyId backup_key_id;
  Bytes header;
  Bytes wrapped;
  Bytes body;
};

absl::Status DamagedBackup();

}  // namespace sm4d

#endif  // COMMON_FORMAT_BACKUP_LAYOUT_H_
