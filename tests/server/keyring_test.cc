// The keyring and the database under it.

#include <random>
#include <thread>

#include "server/keys/backup/saved_keys.h"
#include "tests/server/test_keyring.h"
#include "tests/support/bytes.h"

namespace sm4d::testing {
namespace {

using enum Purpose;
using enum Transition;
using enum VersionState;
using ::testing::ElementsAre;

constexpr int64_t kDay = 24 * 3600;

class KeyringTest : public ::testing::Test, protected TestKeyring {
 protected:
  void SetUp() override { ASSERT_THAT(Reopen(), IsOk()); }

  absl::Status Import(std::string_view name, Purpose purpose,
                      const Buffer& bytes, bool new_version = false) {
    return keyring->Import(name, purpose, bytes, new_version).status();
  }

  // Each version as "name purpose number key".
  std::vector<std::string> Contents() const {
    std::vector<std::string> lines;
    for (const auto& [name, key] : keyring->snapshot()->keys()) {
      for (const KeyVersion& version : key->versions) {
        const KeyMaterial& material = *version.material;
        lines.push_back(fmt::format(
            "{} {} {} {}{}", name, NameOf(key->purpose), version.number,
            ToHex(material.key.bytes()),
            material.tweak_key ? ToHex(material.tweak_key->bytes()) : ""));
      }
    }
    return lines;
  }
};

TEST_F(KeyringTest, EveryVersionSurvivesReopening) {
  ASSERT_THAT(Import("disk", kXtsGb, Sequence(32)), IsOk());
  ASSERT_THAT(keyring->Create("a", kAead), IsOk());
  for (int i = 0; i < 11; ++i) ASSERT_THAT(keyring->Rotate("a"), IsOk());
  const std::vector<std::string> before = Contents();
  ASSERT_EQ(before.size(), 13u);
  EXPECT_EQ(before.back(), "disk xts-gb 1 " + ToHex(Sequence(32)));
  ASSERT_THAT(Reopen(), IsOk());
  EXPECT_EQ(Contents(), before);
}

TEST_F(KeyringTest, NoKeyIsStoredInTheClear) {
  const Buffer key = SeededBytes(16, 1);
  ASSERT_THAT(Import("a", kAead, key), IsOk());
  const std::string stored = ContentsOf(folder.path() / "db");
  EXPECT_NE(stored.find(AsText(Must(KeyIdOf(key)))), std::string::npos);
  EXPECT_EQ(stored.find(AsText(key)), std::string::npos);
  EXPECT_EQ(stored.find(ToHex(key)), std::string::npos);
}

TEST_F(KeyringTest, BytesServeOnePurposeButForCbcWithEcb) {
  for (int first = 1; first <= 7; ++first) {
    for (int second = 1; second <= 7; ++second) {
      const auto a = static_cast<Purpose>(first);
      const auto b = static_cast<Purpose>(second);
      const int seed = 100 * first + 10 * second;
      const Buffer held = SeededBytes(KeyBytesFor(a), seed);
      Buffer offered = SeededBytes(KeyBytesFor(b), seed + 1);
      std::copy(held.end() - 16, held.end(), offered.end() - 16);
      const std::string name = fmt::format("k{}", seed);
      ASSERT_THAT(Import(name, a, held), IsOk());
      const absl::Status status = Import(name + "b", b, offered);
      if (a >= kCbc && b >= kCbc && a != b) {
        EXPECT_THAT(status, IsOk());
      } else {
        EXPECT_THAT(status, Fails(Code::kAlreadyExists, name));
      }
    }
  }
  ASSERT_THAT(Reopen(), IsOk());
  EXPECT_EQ(Contents().size(), 49u + 2) << "a refused import leaves nothing";
}

TEST_F(KeyringTest, RefusalsNameTheirCause) {
  ASSERT_THAT(keyring->Create("a", kAead), IsOk());
  EXPECT_THAT(keyring->Create("a", kCtr), Fails(Code::kAlreadyExists, "\"a\""));
  EXPECT_THAT(keyring->Rotate("b"), Fails(Code::kNotFound, "\"b\""));
  EXPECT_THAT(Import("b", kAead, Sequence(16), true),
              Fails(Code::kNotFound, "\"b\""));
  EXPECT_THAT(Import("a", kGcm, Sequence(16), true),
              Fails(Code::kFailedPrecondition, "purpose aead"));
  EXPECT_THAT(Import("b", kAead, Sequence(32)),
              Fails(Code::kInvalidArgument, "32 bytes"));
  EXPECT_THAT(Import("b", kXtsIeee, Buffer(32)),
              Fails(Code::kInvalidArgument, "halves"));
  for (const std::string& name :
       {std::string(), std::string("-a"), std::string("a'; --"),
        std::string("a\nb"), std::string(129, 'a')}) {
    EXPECT_THAT(keyring->Create(name, kAead),
                Fails(Code::kInvalidArgument, "not a key name"));
  }
  EXPECT_EQ(Contents().size(), 1u);
}

TEST_F(KeyringTest, AKeyThatCouldNotBeStoredIsNeverUsed) {
  ASSERT_THAT(database->Execute("PRAGMA query_only = ON"), IsOk());
  EXPECT_THAT(keyring->Create("a", kAead), Fails(Code::kInternal, "readonly"));
  EXPECT_THAT(Contents(), ElementsAre());
}

TEST_F(KeyringTest, ConcurrentRotationsEachGetAVersion) {
  ASSERT_THAT(keyring->Create("a", kAead), IsOk());
  const auto before = keyring->snapshot();
  {
    std::vector<std::jthread> threads(8);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] { EXPECT_THAT(keyring->Rotate("a"), IsOk()); });
    }
  }
  EXPECT_EQ(Contents().size(), 9u);
  EXPECT_EQ(Must(before->Find("a"))->versions.size(), 1u);
}

TEST_F(KeyringTest, EachTransitionFromEachState) {
  // Nothing stands for a refusal.
  using Outcomes = std::array<std::optional<VersionState>, 4>;
  const std::map<Transition, Outcomes> table = {
      {kDisable, {kDisabled, kDisabled, kDestroying, kDestroyed}},
      {kEnable, {kEnabled, kEnabled, {}, {}}},
      {kDestroy, {std::nullopt, kDestroying, kDestroying, kDestroyed}},
      {kCancelDestruction, {kEnabled, kDisabled, kDisabled, {}}}};
  for (const auto& [transition, outcomes] : table) {
    for (int steps = 0; steps < 4; ++steps) {
      const std::string name =
          fmt::format("k{}{}", static_cast<int>(transition), steps);
      Must(keyring->Create(name, kAead));
      if (steps > 0) Must(keyring->Apply(kDisable, name, 1));
      if (steps > 1) Must(keyring->Apply(kDestroy, name, 1));
      if (steps > 2) now += 7 * kDay;
      ASSERT_THAT(keyring->RunSchedule(), IsOk());
      const VersionState before = Key(name)->versions[0].state;
      EXPECT_EQ(keyring->Apply(transition, name, 1).ok(),
                outcomes[steps].has_value());
      EXPECT_EQ(Key(name)->versions[0].state, outcomes[steps].value_or(before))
          << name;
    }
  }
}

TEST_F(KeyringTest, DestructionWaitsItsTimeAndLeavesNothingOnDisk) {
  ASSERT_THAT(Import("a", kAead, Sequence(16)), IsOk());
  std::string wrapped;
  ASSERT_THAT(database->Execute("SELECT wrapped FROM key_versions", {},
                                [&](const SqlRow& row) {
                                  wrapped = row.Text(0).substr(33, 16);
                                  return absl::OkStatus();
                                }),
              IsOk());
  Must(keyring->Apply(kDisable, "a", 1));
  Must(keyring->Apply(kDestroy, "a", 1));
  now += 7 * kDay - 1;
  ASSERT_THAT(Reopen(), IsOk());
  ASSERT_THAT(keyring->RunSchedule(), IsOk());
  EXPECT_NE(ContentsOf(folder.path() / "db").find(wrapped), std::string::npos);

  ++now;
  const std::weak_ptr<const KeyMaterial> bytes = Key("a")->versions[0].material;
  ASSERT_THAT(keyring->RunSchedule(), IsOk());
  EXPECT_TRUE(bytes.expired());
  EXPECT_EQ(ContentsOf(folder.path() / "db").find(wrapped), std::string::npos);
  ASSERT_THAT(Reopen(), IsOk());
  EXPECT_EQ(Key("a")->versions[0].id, Must(KeyIdOf(Sequence(16))));
  EXPECT_THAT(Import("b", kAead, Sequence(16)),
              Fails(Code::kAlreadyExists, "destroyed"));
}

TEST_F(KeyringTest, AScheduleRotatesOnceHoweverLateAndNotPastADisabledVersion) {
  Must(keyring->Create("a", kAead));
  Must(keyring->SetRotationPeriod("a", kDay));
  const auto versions_after = [&](int64_t seconds) {
    now += seconds;
    EXPECT_THAT(Reopen(), IsOk());
    for (int i = 0; i < 2; ++i) EXPECT_THAT(keyring->RunSchedule(), IsOk());
    return Key("a")->versions.size();
  };
  EXPECT_EQ(versions_after(kDay - 1), 1u);
  EXPECT_EQ(versions_after(1), 2u);
  EXPECT_EQ(versions_after(100 * kDay), 3u);
  Must(keyring->Apply(kDisable, "a", 3));
  EXPECT_EQ(versions_after(kDay), 3u);
  Must(keyring->Apply(kEnable, "a", 3));
  Must(keyring->SetRotationPeriod("a", 0));
  EXPECT_EQ(versions_after(kDay), 3u);
}

TEST_F(KeyringTest, NoChangeToABackupGoesUnnoticed) {
  Must(keyring->Create("a", kAead));
  const std::string backup = Must(backups->Make()).bytes;
  ASSERT_THAT(backups->Restore(AsBytes(backup), {}, true), IsOk());
  for (size_t at = 0; at < backup.size(); ++at) {
    std::string changed = backup;
    changed[at] ^= 1;
    EXPECT_FALSE(backups->Restore(AsBytes(changed), {}, true).ok()) << at;
    EXPECT_FALSE(backups->Restore(AsBytes(backup).first(at), {}, true).ok());
  }
}

TEST_F(KeyringTest, DecodingRefusesWhatIsCutShortAndSurvivesAnyChange) {
  Must(keyring->Create("a", kXtsGb));
  const SecretBytes encoded = EncodeBackup({SavedKeysOf(*keyring->snapshot()),
                                            {SecretBytes(16)},
                                            {{"part", SecretBytes(3, 7)}}});
  EXPECT_EQ(Must(DecodeBackup(encoded)).sections["part"], SecretBytes(3, 7));
  for (size_t at = 0; at < encoded.size(); ++at) {
    EXPECT_FALSE(DecodeBackup(Bytes(encoded).first(at)).ok());
    SecretBytes changed = encoded;
    changed[at] ^= 0x80;
    if (const auto decoded = DecodeBackup(changed); decoded.ok()) {
      EXPECT_EQ(decoded->keys.at(0).versions.at(0).id,
                Key("a")->versions[0].id);
    }
  }
}

// Two keyrings go their own ways with the same names, and restore each other's
// backups, old and new.
TEST(RestoreTest, LosesNoKeyAndRevivesNoneWhateverTheHistories) {
  std::mt19937 dice(5);  // NOLINT(bugprone-random-generator-seed)
  std::array<TestKeyring, 2> sides;
  sides[1].options.root = sides[0].options.root;
  for (TestKeyring& side : sides) {
    ASSERT_THAT(side.Reopen(), IsOk());
    ASSERT_THAT(side.database->Execute("PRAGMA synchronous = OFF"), IsOk());
  }
  using Places = std::map<KeyId, std::tuple<std::string, int, VersionState>>;
  const auto places_in = [](const TestKeyring& side) {
    Places places;
    for (const auto& [name, key] : side.keyring->snapshot()->keys()) {
      for (const KeyVersion& one : key->versions) {
        EXPECT_TRUE(
            places.try_emplace(one.id, name, one.number, one.state).second);
      }
    }
    return places;
  };
  std::vector<std::pair<std::string, Places>> made;
  for (int step = 0; step < 600; ++step) {
    TestKeyring& side = sides[dice() % 2];
    const std::string name = fmt::format("k{}", dice() % 4);
    const int action = dice() % 16;
    if (action < 2) {
      if (!side.keyring->Create(name, dice() % 2 ? kAead : kCtr).ok()) {
        Must(side.keyring->Rotate(name, /*callers_name_version=*/true));
      }
    } else if (action < 11) {
      side.keyring
          ->Apply(static_cast<Transition>(dice() % 4), name, dice() % 4 + 1)
          .IgnoreError();
    } else if (action < 12) {
      side.now += 7 * kDay;
      ASSERT_THAT(side.keyring->RunSchedule(), IsOk());
    } else if (action < 14 || made.empty()) {
      made.emplace_back(Must(side.backups->Make()).bytes, places_in(side));
    } else {
      const auto& [backup, saved] = made[dice() % made.size()];
      const Places before = places_in(side);
      Must(side.backups->Restore(AsBytes(backup), {}, false));
      const Places after = places_in(side);
      for (const auto& [id, place] : before) {
        const auto& [old_name, old_number, old_state] = place;
        const auto& [new_name, new_number, new_state] = after.at(id);
        EXPECT_EQ(std::tie(new_name, new_number),
                  std::tie(old_name, old_number));
        EXPECT_GE(new_state, old_state);
        EXPECT_EQ(new_state == kDestroyed, old_state == kDestroyed);
      }
      for (const auto& [id, place] : saved) {
        const VersionState state = std::get<2>(after.at(id));
        if (std::get<2>(place) == kDestroyed) {
          EXPECT_GE(state, kDestroying);
        } else if (!before.contains(id)) {
          EXPECT_EQ(state, std::get<2>(place));
        }
      }
      Must(side.backups->Restore(AsBytes(backup), {}, false));
      ASSERT_EQ(places_in(side), after) << "a second time, at step " << step;
    }
  }
  for (TestKeyring& side : sides) {
    const Places before = places_in(side);
    ASSERT_THAT(side.Reopen(), IsOk());
    EXPECT_EQ(places_in(side), before);
  }
}

class TamperedKeyring : public KeyringTest,
                        public ::testing::WithParamInterface<const char*> {};

TEST_P(TamperedKeyring, DoesNotOpen) {
  ASSERT_THAT(keyring->Create("a", kAead), IsOk());
  ASSERT_THAT(keyring->Rotate("a"), IsOk());
  ASSERT_THAT(keyring->Create("b", kAead), IsOk());
  ASSERT_THAT(database->Execute("PRAGMA foreign_keys = OFF"), IsOk());
  ASSERT_THAT(database->Execute(GetParam()), IsOk());
  EXPECT_THAT(Reopen(), Fails(Code::kDataLoss, "damaged"));
}

INSTANTIATE_TEST_SUITE_P(
    Edits, TamperedKeyring,
    ::testing::Values(
        "UPDATE keys SET purpose = 'ctr' WHERE name = 'a'",
        "UPDATE key_versions SET wrapped = (SELECT wrapped FROM key_versions "
        "WHERE key_name = 'b')",
        "DELETE FROM key_versions WHERE key_name = 'a' AND version = 1",
        "DELETE FROM key_versions WHERE key_name = 'b'",
        "UPDATE key_versions SET state = 'destroyed'",
        "DELETE FROM master_key"));

TEST_F(KeyringTest, MigrationsRunOnceAndAllOrNone) {
  ASSERT_THAT(keyring->Create("a", kAead), IsOk());
  std::vector<Migration> steps(SqliteMigrations().begin(),
                               SqliteMigrations().end());
  steps.push_back({"ALTER TABLE keys ADD COLUMN note TEXT"});
  steps.push_back({"no SQL at all"});
  EXPECT_THAT(Migrate(*database, steps),
              Fails(Code::kInternal, "syntax error"));
  ASSERT_THAT(Reopen(), IsOk());

  steps.pop_back();
  EXPECT_THAT(Migrate(*database, steps), IsOk());
  EXPECT_THAT(Migrate(*database, steps), IsOk());
  EXPECT_THAT(database->Execute("SELECT note FROM keys"), IsOk());
  EXPECT_THAT(Reopen(), Fails(Code::kFailedPrecondition, "use a newer sm4d"));
}

}  // namespace
}  // namespace sm4d::testing
