// The authenticated state: what is refused, and what never is.

#include "server/gate/access_store.h"
#include "server/telemetry/device_registry.h"
#include "tests/server/test_keyring.h"
#include "tests/support/property.h"

namespace sm4d::testing {
namespace {

constexpr size_t kFewTokens = 3;

class LedgerTest : public ::testing::Test, protected TestKeyring {
 protected:
  absl::Status Restart() {
    access.reset();
    devices.reset();
    Crash();
    SM4D_RETURN_IF_ERROR(Reopen());
    SM4D_RETURN_IF_ERROR(database->Execute("PRAGMA synchronous = OFF"));
    SM4D_ASSIGN_OR_RETURN(access,
                          AccessStore::Open(keyring->ledger(), kFewTokens));
    SM4D_ASSIGN_OR_RETURN(
        devices,
        DeviceRegistry::Open(keyring->ledger(), keyring->master(), nullptr));
    return absl::OkStatus();
  }

  void SetUp() override {
    ASSERT_THAT(Restart(), IsOk());
    Must(keyring->Create("a", Purpose::kAead));
    Must(keyring->Apply(Transition::kDisable, "a", 1));
    Must(keyring->Apply(Transition::kDestroy, "a", 1));
    ASSERT_THAT(AddToken("t"), IsOk());
    ASSERT_THAT(access->AddGrants({{Grant{"app", Operation::kEncrypt, "a"}}}),
                IsOk());
    Must(devices->Add({{Enrolment{1, Suite::kCcm}}}));
  }

  absl::Status AddToken(const std::string& id, int64_t lifetime = 100) {
    return access->AddToken({id, "hash", "app", now, now + lifetime});
  }

  std::string Saved(std::string_view name) const {
    return ContentsOf(folder.path() / name);
  }
  void PutBack(std::string_view name, const std::string& contents) const {
    std::ofstream(folder.path() / name, std::ios::binary) << contents;
  }

  // Gives the code of a refusal to the next start.
  void AcceptRefusal(const absl::Status& status) {
    constexpr std::string_view kFlag = "--accept-database ";
    const std::string message = MessageOf(status);
    options.accept_database =
        message.substr(message.find(kFlag) + kFlag.size(), 10);
  }

  std::unique_ptr<AccessStore> access;
  std::unique_ptr<DeviceRegistry> devices;
};

TEST_F(LedgerTest, NoColumnOrRowCanBeChanged) {
  const std::string good = Saved("db");
  const std::set<std::string> free = {
      "key_versions.key_id", "key_versions.encryptions",
      "key_versions.decryptions", "key_versions.last_used_at",
      "key_versions.handed_out"};
  std::vector<std::string> edits;
  for (const char* table :
       {"master_key", "keys", "key_versions", "wait_clock", "tokens", "grants",
        "device_keys", "state_digest"}) {
    edits.push_back(fmt::format("DELETE FROM {}", table));
    const auto add = [&](const SqlRow& column) {
      const std::string_view name = column.Text(0);
      const bool is_number = column.Text(1).find("INT") != std::string::npos;
      if (!free.contains(fmt::format("{}.{}", table, name)) &&
          !(is_number && name == "id")) {
        edits.push_back(fmt::format("UPDATE {0} SET {1} = {1} {2}", table, name,
                                    is_number ? "+ 1" : "|| 'x'"));
      }
      return absl::OkStatus();
    };
    ASSERT_THAT(
        database->Execute("SELECT name, type FROM pragma_table_info($1)",
                          {table}, add),
        IsOk());
  }
  ASSERT_GT(edits.size(), 40u);
  for (const std::string& edit : edits) {
    ASSERT_THAT(database->Execute("PRAGMA foreign_keys = OFF"), IsOk());
    ASSERT_THAT(database->Execute(edit), IsOk());
    // Even a daemon that remembers nothing.
    std::filesystem::remove(folder.path() / "checkpoint");
    EXPECT_EQ(Restart().code(), Code::kDataLoss) << edit;
    PutBack("db", good);
    ASSERT_THAT(Restart(), IsOk());
  }
}

TEST_F(LedgerTest, ARowThatIsThereTwiceDoesNotCancelItself) {
  SetDigest digest = Must(keyring->ledger().Digest(0));
  const Mac empty = Must(digest.Finish());
  for (int copies = 1; copies <= 256; ++copies) {
    digest.Add({"row", int64_t{1}});
    ASSERT_NE(Must(digest.Finish()), empty);
  }
}

TEST_F(LedgerTest, ALaterChangeDoesNotAuthenticateAForgery) {
  ASSERT_THAT(database->Execute(
                  "INSERT INTO grants VALUES ('app', 'admin', '*', 0, 0)"),
              IsOk());
  ASSERT_THAT(AddToken("u"), IsOk());
  EXPECT_FALSE(access->snapshot()->CallerNamed("app").May(Operation::kAdmin));
  EXPECT_THAT(Restart(),
              Fails(Code::kDataLoss, "tokens and grants was altered"));
}

TEST_F(LedgerTest, AnOlderCopyIsRefusedUntilAcceptedAndItsCodeWorksOnce) {
  const std::string older = Saved("db");
  Must(access->RevokeToken("t"));
  PutBack("db", older);
  const absl::Status refusal = Restart();
  ASSERT_THAT(refusal, Fails(Code::kDataLoss, "older copy"));
  AcceptRefusal(refusal);
  ASSERT_THAT(Restart(), IsOk());
  ASSERT_THAT(Restart(), IsOk());
  PutBack("db", older);
  EXPECT_THAT(Restart(), Fails(Code::kDataLoss, "older copy"));
}

TEST_F(LedgerTest, AcceptingAnOlderCopyAcceptsNoForgeryInIt) {
  ASSERT_THAT(database->Execute("UPDATE device_keys SET state = 0"), IsOk());
  ASSERT_THAT(database->Execute("UPDATE grants SET pattern = '*'"), IsOk());
  const std::string older = Saved("db");
  Must(keyring->Rotate("a"));
  PutBack("db", older);
  AcceptRefusal(Restart());
  const absl::Status refusal = Restart();
  ASSERT_THAT(refusal, Fails(Code::kDataLoss, "was altered"));
  AcceptRefusal(refusal);
  ASSERT_THAT(Restart(), IsOk());
  options.accept_database.clear();
  EXPECT_THAT(Restart(), IsOk());
}

TEST_F(LedgerTest, AnOlderCopyIsRefusedHoweverManyChangesItGains) {
  const std::string older = Saved("db");
  Must(access->RevokeToken("t"));
  const std::string checkpoint = Saved("checkpoint");
  PutBack("db", older);
  std::filesystem::remove(folder.path() / "checkpoint");
  ASSERT_THAT(Restart(), IsOk());
  for (int i = 0; i < 3; ++i) Must(keyring->Rotate("a"));
  PutBack("checkpoint", checkpoint);
  EXPECT_THAT(Restart(), Fails(Code::kDataLoss, "older copy"));
}

TEST_F(LedgerTest, AMissingDatabaseIsNotForgotten) {
  const std::string older = Saved("db");
  Must(access->RevokeToken("t"));
  const std::string latest = Saved("db");
  std::filesystem::remove(folder.path() / "db");
  ASSERT_THAT(Restart(), IsOk());
  ASSERT_THAT(Restart(), IsOk());
  const std::string empty = Saved("db");
  PutBack("db", older);
  EXPECT_THAT(Restart(), Fails(Code::kDataLoss, "older copy"));
  PutBack("db", latest);
  ASSERT_THAT(Restart(), IsOk());

  PutBack("db", empty);
  ASSERT_THAT(Restart(), IsOk());
  Must(keyring->Create("b", Purpose::kAead));
  PutBack("db", latest);
  const absl::Status refusal = Restart();
  ASSERT_THAT(refusal, Fails(Code::kDataLoss, "another keyring"));
  AcceptRefusal(refusal);
  EXPECT_THAT(Restart(), IsOk());
}

TEST_F(LedgerTest, ACheckpointThatCannotBeWrittenStopsNothing) {
  const std::filesystem::path file = folder.path() / "checkpoint";
  std::filesystem::remove(file);
  std::filesystem::create_directory(file);
  Must(access->RevokeToken("t"));
  EXPECT_FALSE(keyring->ledger().checkpoint_status().ok());
  std::filesystem::remove(file);
  keyring->ledger().SaveCheckpoint();
  EXPECT_THAT(keyring->ledger().checkpoint_status(), IsOk());
  PutBack("checkpoint", Saved("checkpoint").substr(1));
  EXPECT_THAT(Restart(), Fails(Code::kDataLoss, "delete it"));
}

// With a checkpoint that lags, as after a crash just past a commit.
TEST_F(LedgerTest, NoHonestHistoryIsRefused) {
  ForManySeeds(2, [&](Dice& dice) {
    std::string checkpoint = Saved("checkpoint");
    std::vector<std::string> made = {Must(backups->Make()).bytes};
    SecretBytes exported = Must(access->Export());
    for (int step = 0; step < 100; ++step) {
      const std::string name = fmt::format("n{}", dice.Below(4));
      const std::array grant = {Grant{"app", Operation::kDecrypt, name}};
      const std::array device = {
          Enrolment{static_cast<uint32_t>(dice.Below(3)), Suite::kGcm}};
      std::vector<std::string> notes;
      const std::vector<std::function<absl::Status()>> actions = {
          [&] { return keyring->Create(name, Purpose::kAead).status(); },
          [&] { return keyring->Rotate(name).status(); },
          [&] {
            return keyring->SetRotationPeriod(name, 3600 * dice.Below(3))
                .status();
          },
          [&] {
            return keyring
                ->Apply(static_cast<Transition>(dice.Below(4)), name, 1)
                .status();
          },
          [&] { return keyring->RunSchedule(); },
          [&] { return keyring->RotateRoot().status(); },
          [&] { return AddToken(fmt::format("t{}", now)); },
          [&] { return access->AddGrants(grant); },
          [&] { return access->RemoveGrants(grant); },
          [&] { return access->RemoveCaller("app"); },
          [&] {
            return access->Merge(
                std::exchange(exported, Must(access->Export())), notes);
          },
          [&] { return devices->Add(device).status(); },
          [&] { return devices->Rekey(device).status(); },
          [&] {
            return devices->Revoke({{device[0].device, device[0].device}});
          },
          [&] {
            made.push_back(Must(backups->Make()).bytes);
            return backups
                ->Restore(AsBytes(made[dice.Below(made.size())]), {}, false)
                .status();
          }};
      now += 20'000;
      clock_error = dice.OneIn(4) ? 30'000'000 : 0;
      ASSERT_NE(actions[dice.Below(actions.size())]().code(), Code::kDataLoss);
      if (!dice.OneIn(8)) continue;
      const SecretBytes before = Must(access->Export());
      PutBack("checkpoint", std::exchange(checkpoint, Saved("checkpoint")));
      ASSERT_THAT(Restart(), IsOk()) << "at step " << step;
      ASSERT_EQ(Must(access->Export()), before);
    }
  });
}

TEST_F(LedgerTest, AChangeCopiesNothingThatItDoesNotTouch) {
  const auto keys = keyring->snapshot();
  const auto callers = access->snapshot();
  Must(keyring->Create("b", Purpose::kAead));
  ASSERT_THAT(AddToken("u"), IsOk());
  ASSERT_THAT(access->AddGrants({{Grant{"other", Operation::kStatus, "*"}}}),
              IsOk());
  EXPECT_EQ(&*keyring->snapshot()->keys().find("a"), &*keys->keys().find("a"));
  EXPECT_EQ(&*access->snapshot()->tokens.find("t"),
            &*callers->tokens.find("t"));
  EXPECT_EQ(&*access->snapshot()->grants.find("app"),
            &*callers->grants.find("app"));
}

TEST_F(LedgerTest, ATokenIsDroppedOnlyForRoomAndNeverForItsDate) {
  ASSERT_THAT(AddToken("lasting", 1'000'000), IsOk());
  ASSERT_THAT(AddToken("brief"), IsOk());
  EXPECT_THAT(AddToken("many"), Fails(Code::kResourceExhausted, "3 tokens"));
  for (int i = 0; i < 9; ++i) {
    now += 100;
    ASSERT_THAT(AddToken(fmt::format("later{}", i)), IsOk());
  }
  EXPECT_EQ(access->snapshot()->tokens.size(), 2 * kFewTokens);
  now += 40'000'000;
  ASSERT_THAT(AddToken("ahead"), IsOk());
  ASSERT_THAT(Restart(), IsOk());
  EXPECT_TRUE(access->snapshot()->tokens.contains("lasting"));
}

}  // namespace
}  // namespace sm4d::testing
