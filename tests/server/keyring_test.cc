// The keyring and the database under it.

#include "server/keyring/keyring.h"

#include <fstream>
#include <thread>

#include "server/db/migrations.h"
#include "server/keyring/master_key.h"
#include "tests/support/bytes.h"
#include "tests/support/status.h"

namespace sm4d::testing {
namespace {

using enum Purpose;
using ::testing::ElementsAre;

class KeyringTest : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_THAT(Reopen(), IsOk()); }

  absl::Status Reopen() {
    keyring_.reset();
    SM4D_ASSIGN_OR_RETURN(database_, OpenSqlite(folder_.path() / "db"));
    SM4D_RETURN_IF_ERROR(Migrate(*database_, SqliteMigrations()));
    SM4D_ASSIGN_OR_RETURN(
        KeyWrapper master,
        OpenMasterKey(*database_, {folder_.path() / "root", true},
                      sm4::BestBackend()));
    SM4D_ASSIGN_OR_RETURN(keyring_,
                          Keyring::Open(*database_, std::move(master)));
    return absl::OkStatus();
  }

  absl::Status Import(std::string_view name, Purpose purpose,
                      const Buffer& bytes, bool new_version = false) {
    return keyring_->Import(name, purpose, bytes, new_version).status();
  }

  // Each version as "name purpose number key".
  std::vector<std::string> Contents() const {
    std::vector<std::string> lines;
    for (const auto& [name, key] : keyring_->snapshot()->keys()) {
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

  TemporaryFolder folder_;
  std::unique_ptr<Database> database_;
  std::unique_ptr<Keyring> keyring_;
};

TEST_F(KeyringTest, EveryVersionSurvivesReopening) {
  ASSERT_THAT(Import("disk", kXtsGb, Sequence(32)), IsOk());
  ASSERT_THAT(keyring_->Create("a", kAead), IsOk());
  for (int i = 0; i < 11; ++i) ASSERT_THAT(keyring_->Rotate("a"), IsOk());
  const std::vector<std::string> before = Contents();
  ASSERT_EQ(before.size(), 13u);
  EXPECT_EQ(before.back(), "disk xts-gb 1 " + ToHex(Sequence(32)));
  ASSERT_THAT(Reopen(), IsOk());
  EXPECT_EQ(Contents(), before);
}

TEST_F(KeyringTest, NoKeyIsStoredInTheClear) {
  const Buffer key = SeededBytes(16, 1);
  ASSERT_THAT(Import("a", kAead, key), IsOk());
  std::ifstream file(folder_.path() / "db");
  const std::string stored(std::istreambuf_iterator<char>(file), {});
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
  ASSERT_THAT(keyring_->Create("a", kAead), IsOk());
  EXPECT_THAT(keyring_->Create("a", kCtr),
              Fails(Code::kAlreadyExists, "\"a\""));
  EXPECT_THAT(keyring_->Rotate("b"), Fails(Code::kNotFound, "\"b\""));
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
    EXPECT_THAT(keyring_->Create(name, kAead),
                Fails(Code::kInvalidArgument, "not a key name"));
  }
  EXPECT_EQ(Contents().size(), 1u);
}

TEST_F(KeyringTest, AKeyThatCouldNotBeStoredIsNeverUsed) {
  ASSERT_THAT(database_->Execute("PRAGMA query_only = ON"), IsOk());
  EXPECT_THAT(keyring_->Create("a", kAead), Fails(Code::kInternal, "readonly"));
  EXPECT_THAT(Contents(), ElementsAre());
}

TEST_F(KeyringTest, ConcurrentRotationsEachGetAVersion) {
  ASSERT_THAT(keyring_->Create("a", kAead), IsOk());
  const auto before = keyring_->snapshot();
  {
    std::vector<std::jthread> threads(8);
    for (std::jthread& thread : threads) {
      thread =
          std::jthread([&] { EXPECT_THAT(keyring_->Rotate("a"), IsOk()); });
    }
  }
  EXPECT_EQ(Contents().size(), 9u);
  EXPECT_EQ(Must(before->Find("a"))->versions.size(), 1u);
}

class TamperedKeyring : public KeyringTest,
                        public ::testing::WithParamInterface<const char*> {};

TEST_P(TamperedKeyring, DoesNotOpen) {
  ASSERT_THAT(keyring_->Create("a", kAead), IsOk());
  ASSERT_THAT(keyring_->Rotate("a"), IsOk());
  ASSERT_THAT(keyring_->Create("b", kAead), IsOk());
  ASSERT_THAT(database_->Execute("PRAGMA foreign_keys = OFF"), IsOk());
  ASSERT_THAT(database_->Execute(GetParam()), IsOk());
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
        "DELETE FROM master_key"));

TEST_F(KeyringTest, MigrationsRunOnceAndAllOrNone) {
  ASSERT_THAT(keyring_->Create("a", kAead), IsOk());
  std::vector<Migration> steps(SqliteMigrations().begin(),
                               SqliteMigrations().end());
  steps.push_back({"ALTER TABLE keys ADD COLUMN note TEXT"});
  steps.push_back({"no SQL at all"});
  EXPECT_THAT(Migrate(*database_, steps),
              Fails(Code::kInternal, "syntax error"));
  ASSERT_THAT(Reopen(), IsOk());

  steps.pop_back();
  EXPECT_THAT(Migrate(*database_, steps), IsOk());
  EXPECT_THAT(Migrate(*database_, steps), IsOk());
  EXPECT_THAT(database_->Execute("SELECT note FROM keys"), IsOk());
  EXPECT_THAT(Reopen(), Fails(Code::kFailedPrecondition, "use a newer sm4d"));
}

}  // namespace
}  // namespace sm4d::testing
