// Rotations and destructions under a clock that jumps.

#include "tests/server/test_keyring.h"

namespace sm4d::testing {
namespace {

constexpr int64_t kDaySeconds = 24 * 3600;

// The parameter is the jump, in days.
class ScheduleTest : public ::testing::TestWithParam<int>,
                     protected TestKeyring {
 protected:
  void SetUp() override {
    ASSERT_THAT(Reopen(), IsOk());
    Must(keyring->Create("a", Purpose::kAead));
  }

  void RunFor(int64_t seconds, int error_in_days = 0) {
    clock_error = error_in_days * kDaySeconds;
    now += seconds;
    ASSERT_THAT(keyring->RunSchedule(), IsOk());
  }

  void Destroy(std::string_view name) {
    Must(keyring->Apply(Transition::kDisable, name, 1));
    Must(keyring->Apply(Transition::kDestroy, name, 1));
  }

  bool Exists(std::string_view name) { return Key(name)->versions[0].exists(); }
};

TEST_P(ScheduleTest, AJumpNeitherShortensAWaitNorLengthensIt) {
  Must(keyring->Create("b", Purpose::kAead));
  Destroy("a");
  const int64_t promised = Key("a")->versions[0].destroy_at;
  RunFor(kDaySeconds, GetParam());
  Destroy("b");
  ASSERT_THAT(Reopen(), IsOk());
  RunFor(kDaySeconds, GetParam());
  RunFor(5 * kDaySeconds - 2);
  EXPECT_TRUE(Exists("a"));
  EXPECT_EQ(Key("a")->versions[0].destroy_at, promised);
  RunFor(2);
  EXPECT_FALSE(Exists("a"));
  EXPECT_TRUE(Exists("b"));
  RunFor(kDaySeconds);
  EXPECT_FALSE(Exists("b"));
}

TEST_P(ScheduleTest, AWaitEndsThoughTheDaemonIsKilledEveryFewSeconds) {
  options.destroy_wait = std::chrono::seconds(12);
  ASSERT_THAT(Reopen(), IsOk());
  Destroy("a");
  int ran = 0;
  for (; ran < 100 && Exists("a"); ++ran) {
    if (ran % 3 == 0) {
      Crash();
      now += kDaySeconds;
      ASSERT_THAT(Reopen(), IsOk());
    }
    RunFor(1, ran % 2 * GetParam());
  }
  EXPECT_GE(ran, 12);
  EXPECT_LE(ran, 24);
}

TEST_P(ScheduleTest, AJumpPutsNoRotationOff) {
  constexpr int64_t kPeriod = 30 * kDaySeconds;
  Must(keyring->SetRotationPeriod("a", kPeriod));
  for (int i = 0; i < 3; ++i) {
    RunFor(1, GetParam());
    RunFor(1);
    ASSERT_THAT(Reopen(), IsOk());
  }
  const size_t versions = Key("a")->versions.size();
  EXPECT_EQ(versions, GetParam() >= 30 ? 2u : 1u);
  EXPECT_LE(Key("a")->NextRotation(), now + kPeriod);
  for (size_t periods = 1; periods < 3; ++periods) {
    RunFor(kPeriod);
    EXPECT_EQ(Key("a")->versions.size(), versions + periods);
  }
}

INSTANTIATE_TEST_SUITE_P(Days, ScheduleTest, ::testing::Values(400, 8, -400));

}  // namespace
}  // namespace sm4d::testing
