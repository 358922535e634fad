// Streams through the whole daemon, with no gRPC. tests/e2e checks their bytes
// against a reader of its own.

#include <future>
#include <thread>

#include "cpu/kernel.h"
#include "server/app/daemon.h"
#include "tests/server/test_peer.h"
#include "tests/support/bytes.h"
#include "tests/support/property.h"
#include "tests/support/status.h"

namespace sm4d::testing {
namespace {

using enum Direction;

class ObjectPeer : public TestPeer {
 public:
  ObjectPeer(Daemon& daemon, Direction direction, std::string input,
             uint64_t seed)
      : TestPeer(
            [&](StreamPeer& peer) {
              return daemon.objects().Open(
                  {Administrator(), {.priority = Priority::kBulk}},
                  {.direction = direction,
                   .key_name = "k",
                   .context = "context"},
                  peer);
            },
            std::move(input), seed) {}
};

class ObjectStreamTest : public ::testing::Test {
 protected:
  void Start(DaemonOptions options = {}) {
    options.state = folder_.path();
    options.compute_threads = 3;
    daemon_ = Must(Daemon::Start(options));
    std::promise<absl::Status> created;
    auto result = created.get_future();
    daemon_->keys().Create(
        {Administrator()}, "k", Purpose::kAead, false,
        [created = std::move(created)](const auto& key) mutable {
          created.set_value(key.status());
        });
    ASSERT_THAT(result.get(), IsOk());
  }

  absl::StatusOr<std::string> Through(Direction direction,
                                      const std::string& input,
                                      uint64_t seed = 0) {
    return ObjectPeer(*daemon_, direction, input, seed).RunToEnd();
  }

  void ExpectRoundTrip(size_t size, uint64_t seed) {
    const std::string plaintext = SeededText(size, seed);
    const std::string object = Must(Through(kEncrypt, plaintext, seed));
    EXPECT_EQ(object.size(), 126 + size + 16 * (size / 16384 + 1));
    EXPECT_TRUE(Must(Through(kDecrypt, object, seed + 1)) == plaintext) << size;
  }

  TemporaryFolder folder_;
  std::unique_ptr<Daemon> daemon_;
};

TEST_F(ObjectStreamTest, InputMayBeCutAnywhere) {
  Start();
  ForManySeeds(60, [&](Dice& dice) {
    ExpectRoundTrip(dice.Size(8) * 16384 + (dice.OneIn(2) ? 0 : dice.Size(14)),
                    dice.Seed());
  });
}

TEST_F(ObjectStreamTest, DamageReleasesOnlyTheChunksBeforeIt) {
  Start();
  const std::string plaintext = SeededText(1'500'000, 1);
  const std::string object = Must(Through(kEncrypt, plaintext));
  ForManySeeds(40, [&](Dice& dice) {
    const size_t at =
        dice.OneIn(3) ? dice.Below(126) : dice.Below(object.size());
    std::string damaged = object;
    if (dice.OneIn(2)) {
      damaged[at] ^= 0x10;
    } else {
      damaged.resize(at);
    }
    ObjectPeer peer(*daemon_, kDecrypt, damaged, dice.Seed());
    EXPECT_FALSE(peer.RunToEnd().ok());
    EXPECT_TRUE(plaintext.starts_with(peer.output()));
    EXPECT_LE(peer.output().size(),
              (std::max<size_t>(at, 126) - 126) / 16400 * 16384);
  });
}

TEST_F(ObjectStreamTest, AStalledReaderStopsTheInputAndNobodyElse) {
  Start();
  ObjectPeer stalled(*daemon_, kEncrypt, std::string(64 * kMebibyte, 'x'), 1);
  while (stalled.Step(/*take_output=*/false, std::chrono::milliseconds(300))) {
  }
  EXPECT_LT(stalled.fed(), 10 * kMebibyte);
  ExpectRoundTrip(3 * kMebibyte, 2);
  stalled.stream().Abort(absl::CancelledError("gone"));
  EXPECT_THAT(stalled.RunToEnd().status(), Fails(Code::kCancelled, "gone"));
}

TEST_F(ObjectStreamTest, StalledReadersCannotUseUpTheMemory) {
  Start({.buffer_bytes = 16 * kMebibyte});
  std::deque<ObjectPeer> stalled;
  while (stalled.size() < 20) {
    ObjectPeer& peer = stalled.emplace_back(
        *daemon_, kEncrypt, std::string(6 * kMebibyte, 'x'), stalled.size());
    while (peer.output().size() <= kObjectHeaderBytes) peer.Step();
    while (peer.Step(/*take_output=*/false, std::chrono::milliseconds(10))) {
    }
  }
  ExpectRoundTrip(3 * kMebibyte, 2);
  for (ObjectPeer& peer : stalled) EXPECT_THAT(peer.RunToEnd(), IsOk());
}

// The pool holds one piece, so streams that leaked or hoarded would hang.
TEST_F(ObjectStreamTest, StreamsShareLittleMemoryAndMayBeAbortedAtAnyMoment) {
  Start({.buffer_bytes = 2560 * kKibibyte});
  std::vector<std::jthread> threads;
  threads.reserve(6);
  for (uint64_t seed = 0; seed < 6; ++seed) {
    threads.emplace_back([this, seed] {
      Dice dice(seed);
      for (int round = 0; round < 4; ++round) {
        ObjectPeer doomed(*daemon_, kEncrypt, std::string(9 * kMebibyte, 'x'),
                          dice.Seed());
        for (size_t steps = dice.Below(8); steps > 0; --steps) doomed.Step();
        doomed.stream().Abort(absl::CancelledError(""));
        EXPECT_THAT(doomed.RunToEnd().status(), Fails(Code::kCancelled, ""));
        ExpectRoundTrip(dice.Below(3 * kMebibyte), dice.Seed());
      }
    });
  }
}

TEST(Daemon, DoesNotStartOnABackendThatGivesWrongAnswers) {
  sm4::Kernel kernel = *sm4::BestBackend().kernel;
  kernel.ctr_strides = [](auto&, auto&, auto, auto, auto) {};
  const sm4::Backend broken = {"broken", 0, &kernel};
  const TemporaryFolder folder;
  EXPECT_THAT(
      Daemon::Start({.state = folder.path(), .backend = &broken}).status(),
      Fails(Code::kInternal, "wrong answers"));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace sm4d::testing
