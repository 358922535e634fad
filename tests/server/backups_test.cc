#include <latch>

#include "server/app/daemon.h"
#include "tests/server/test_keyring.h"
#include "tests/server/test_peer.h"

namespace sm4d::testing {
namespace {

// tests/e2e restores such a one.
TEST(BackupsTest, OneMayBeLargerThanAMessage) {
  TestKeyring side;
  ASSERT_THAT(side.Reopen(), IsOk());
  Backups backups(*side.keyring, [] {
    BackupSections sections;
    sections["devices"].resize(kMaxMessageBytes);
    return sections;
  });
  EXPECT_GT(Must(backups.Make()).bytes.size(), kMaxMessageBytes);
}

TEST(BackupsTest, ChangesThatWaitTogetherShareOneBeforeTheirReplies) {
  constexpr int kKeys = 20;
  const TemporaryFolder folder;
  DaemonOptions options = {.state = folder.path() / "state"};
  options.keyring.backup_folder = folder.path() / "backups";
  std::filesystem::create_directory(options.keyring.backup_folder);
  std::latch answered(kKeys);
  const auto daemon = Must(Daemon::Start(options));
  const auto create = [&](int number, Reply<NamedKeyPtr> reply) {
    daemon->keys().Create({Administrator()}, fmt::format("k{}", number),
                          Purpose::kAead, false, std::move(reply));
  };
  // A reply comes on the storage thread, so these all queue up behind it.
  create(0, [&](const auto& /*first*/) {
    for (int number = 1; number <= kKeys; ++number) {
      create(number, [&](const absl::StatusOr<NamedKeyPtr>& key) {
        EXPECT_TRUE(key.ok() &&
                    (*key)->versions[0].backup == BackupState::kDone);
        answered.count_down();
      });
    }
  });
  answered.wait();
  const std::filesystem::directory_iterator files(
      options.keyring.backup_folder);
  EXPECT_EQ(std::distance(begin(files), end(files)), 2);
}

}  // namespace
}  // namespace sm4d::testing
