// A keyring in a folder, with its backups and a clock of its own.

#ifndef TESTS_SERVER_TEST_KEYRING_H_
#define TESTS_SERVER_TEST_KEYRING_H_

#include <fstream>
#include <memory>
#include <string>

#include "server/db/migrations.h"
#include "server/keys/backup/backups.h"
#include "tests/support/status.h"

namespace sm4d::testing {

inline std::string ContentsOf(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

struct TestKeyring {
  TestKeyring() {
    options.root = {.file = folder.path() / "root", .may_create = true};
    options.state = folder.path();
    options.now = [this] { return now + clock_error; };
    options.running_time = [this] { return std::chrono::seconds(now); };
  }

  void Crash() {
    backups.reset();
    keyring.reset();
  }

  absl::Status Reopen() {
    if (keyring) keyring->StoreWaitClock().IgnoreError();
    Crash();
    SM4D_ASSIGN_OR_RETURN(database, OpenSqlite(folder.path() / "db"));
    SM4D_ASSIGN_OR_RETURN(
        keyring, Keyring::Open(*database, options, sm4::BestBackend()));
    backups =
        std::make_unique<Backups>(*keyring, [] { return BackupSections(); });
    return absl::OkStatus();
  }

  NamedKeyPtr Key(std::string_view name) const {
    return Must(keyring->snapshot()->Find(name));
  }

  TemporaryFolder folder;
  // Adding to this lets time pass while the keyring runs.
  int64_t now = 1'800'000'000;
  int64_t clock_error = 0;
  KeyringOptions options;
  std::unique_ptr<Database> database;
  std::unique_ptr<Keyring> keyring;
  std::unique_ptr<Backups> backups;
};

}  // namespace sm4d::testing

#endif  // TESTS_SERVER_TEST_KEYRING_H_
