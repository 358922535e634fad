#include "sm4/gpu/engine.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <thread>

#include "cpu/kernel.h"
#include "cuda/checks/job_set.h"
#include "sm4/backend.h"
#include "tests/cuda/peer_oracle.h"
#include "tests/cuda/stand_in/controls.h"
#include "tests/support/property.h"

namespace sm4::gpu {
namespace {

using checks::Spec;
using std::chrono::milliseconds;

// Jobs with memory of their own.
struct Sample {
  explicit Sample(const std::vector<Spec>& specs =
                      {{.op = Op::kGcmSeal, .size = 12000},
                       {.op = Op::kGcmOpen, .size = 3000, .key = 1},
                       {.size = 40000}})
      : set(specs, sm4d::testing::RunOnPeer) {}

  void Verify() const { set.Verify(jobs, memory); }
  bool Untouched() const { return std::ranges::equal(memory, set.before()); }

  checks::JobSet set;
  std::vector<uint8_t> memory{set.before().begin(), set.before().end()};
  std::vector<Job> jobs = set.JobsAt(memory.data());
};

struct Submitted : Work {
  Submitted(Engine& engine, std::span<Job> jobs, bool wanted = true)
      : Work(jobs, /*direct_output=*/false), wanted(wanted) {
    engine.Submit(*this);
  }
  bool IsWanted() const override { return wanted; }
  // A second call would throw.
  void Finish(Outcome result) override {
    std::promise(std::move(promise)).set_value(result);
  }

  const bool wanted;
  std::promise<Outcome> promise;
  std::future<Outcome> outcome = promise.get_future();
};

class EngineTest : public testing::Test {
 protected:
  void TearDown() override {
    stand_in::SetFault(stand_in::Fault::kNone);
    stand_in::FailAfterCalls(-1);
    stand_in::SetDeviceCount(1);
    engine_.reset();
    // A thread that was stuck frees the engine's memory in its own time.
    while (stand_in::AllocationsLive() > 0) {
      std::this_thread::sleep_for(milliseconds(1));
    }
  }

  void Open(int device = 0) {
    engine_.reset();
    engine_ = Engine::Open(device, options_);
  }

  EngineOptions options_ = {.kernel = KernelChoice::kSTable,
                            .lanes = 3,
                            .load_bytes = 32768,
                            .max_gcm_bytes = 65536,
                            .check_every = 1000,
                            .hang_timeout = std::chrono::minutes(1),
                            .on_fault = [this](const Fault&) { ++faults_; }};
  std::atomic<int> faults_ = 0;
  std::unique_ptr<Engine> engine_;
};

TEST_F(EngineTest, ServesManyCallersWithoutAllocating) {
  Open();
  const size_t allocations = stand_in::AllocationsMade();
  sm4d::testing::ForManySeeds(3, [&](sm4d::testing::Dice& dice) {
    std::deque<Sample> samples;
    while (samples.size() < 12) {
      std::vector<Spec> specs(dice.Below(4));
      for (Spec& spec : specs) {
        spec = {.op = static_cast<Op>(dice.Below(3)),
                .size = dice.Size(16),
                .key = dice.Below(2),
                .offset = dice.Size(8)};
      }
      samples.emplace_back(specs);
    }
    std::vector<std::jthread> callers;
    callers.reserve(samples.size());
    for (Sample& sample : samples) {
      callers.emplace_back(
          [&] { EXPECT_EQ(engine_->Run(sample.jobs), Outcome::kDone); });
    }
    callers.clear();
    for (const Sample& sample : samples) sample.Verify();
  });
  EXPECT_EQ(stand_in::AllocationsMade(), allocations);
}

TEST_F(EngineTest, WaitingWorkSharesALoadAndUnwantedWorkIsDropped) {
  options_.lanes = 1;
  Open();
  std::deque<Sample> samples;
  std::deque<Submitted> works;
  const size_t copies = stand_in::CopiesMade();
  stand_in::SetFault(stand_in::Fault::kHang);
  for (int i = 0; i < 20; ++i) {
    works.emplace_back(
        *engine_, samples.emplace_back(std::vector<Spec>{{.size = 99}}).jobs,
        /*wanted=*/i != 7);
  }
  stand_in::SetFault(stand_in::Fault::kNone);
  for (int i = 0; i < 20; ++i) {
    EXPECT_EQ(works[i].outcome.get(),
              i == 7 ? Outcome::kUnwanted : Outcome::kDone);
    if (i != 7) samples[i].Verify();
  }
  EXPECT_TRUE(samples[7].Untouched());
  // Two loads at most, each with four copies of text, two of its table and two
  // of its report.
  EXPECT_LE(stand_in::CopiesMade() - copies, 16);
}

TEST_F(EngineTest, AcceptsOnlyWhatItCanRun) {
  Open();
  Sample sample({{.op = Op::kGcmSeal, .size = 65536},
                 {.op = Op::kGcmSeal, .size = 65537},
                 {.op = Op::kGcmSeal, .aad_size = 5000},
                 {.size = 100, .in_place = true},
                 {.size = 100000},
                 {.op = Op::kXtsGbEncrypt, .size = 65536},
                 {.op = Op::kXtsGbEncrypt, .size = 65552},
                 {.op = Op::kXtsIeeeDecrypt, .size = 520},
                 {.op = Op::kCbcDecrypt, .size = 100000},
                 {.op = Op::kCbcDecrypt, .size = 512, .in_place = true}});
  std::string accepted;
  for (const Job& job : sample.jobs) {
    accepted += engine_->Accepts(job) ? 'y' : 'n';
  }
  EXPECT_EQ(accepted, "ynnnyynnyn");
  sample.jobs[4].op = Op::kCcmSeal;
  sample.jobs[4].iv = sample.jobs[4].iv.first(12);
  sample.jobs[4].input = sample.jobs[4].input.first(100000 - kTagBytes);
  ASSERT_EQ(Validate(sample.jobs[4]), Result::kOk);
  EXPECT_FALSE(engine_->Accepts(sample.jobs[4]));
  sample.jobs[0].iv = {};
  EXPECT_FALSE(engine_->Accepts(sample.jobs[0]));
}

TEST_F(EngineTest, LeavesNoKeyOrPlaintextBehind) {
  options_.lanes = 1;
  options_.load_bytes = 65536;
  Open();
  Sample sample;
  RoundKeys keys;
  BestBackend().kernel->expand_key(sample.jobs[0].key->bytes().data(), keys);
  const std::span round_keys(reinterpret_cast<const uint8_t*>(&keys), 16);

  stand_in::SetFault(stand_in::Fault::kHang);
  const size_t copies = stand_in::CopiesMade();
  Submitted work(*engine_, sample.jobs);
  while (stand_in::CopiesMade() == copies) std::this_thread::yield();
  // The search does find them while they are in use.
  EXPECT_TRUE(stand_in::PinnedMemoryHolds(round_keys));
  EXPECT_TRUE(stand_in::PinnedMemoryHolds(sample.jobs[0].input.last(16)));
  stand_in::SetFault(stand_in::Fault::kNone);
  ASSERT_EQ(work.outcome.get(), Outcome::kDone);

  for (const std::span<const uint8_t> secret :
       {round_keys, sample.jobs[0].input.last(16),
        std::span<const uint8_t>(sample.jobs[1].output).last(16),
        sample.jobs[2].input.last(16),
        std::span<const uint8_t>(sample.jobs[2].output).last(16)}) {
    EXPECT_FALSE(stand_in::DeviceMemoryHolds(secret));
    EXPECT_FALSE(stand_in::PinnedMemoryHolds(secret));
  }
}

TEST_F(EngineTest, LeavesNoTweakKeyOrSectorBehind) {
  Open();
  Sample sample({{.op = Op::kXtsGbEncrypt, .size = 4096},
                 {.op = Op::kXtsIeeeDecrypt, .size = 512},
                 {.op = Op::kCbcDecrypt, .size = 512}});
  ASSERT_EQ(engine_->Run(sample.jobs), Outcome::kDone);
  sample.Verify();

  const Job& sector = sample.jobs[0];
  RoundKeys keys;
  BestBackend().kernel->expand_key(sector.tweak_key->bytes().data(), keys);
  uint8_t first_tweak[kBlockBytes];
  Job tweaking = {.op = Op::kEcbEncrypt,
                  .key = sector.tweak_key,
                  .input = sector.iv,
                  .output = first_tweak};
  sm4::Run({&tweaking, 1});
  using Bytes = std::span<const uint8_t>;
  for (const Bytes secret :
       {Bytes(reinterpret_cast<const uint8_t*>(&keys), 16), Bytes(first_tweak),
        sector.input.last(16), Bytes(sample.jobs[1].output).last(16),
        Bytes(sample.jobs[2].output).last(16)}) {
    EXPECT_FALSE(stand_in::DeviceMemoryHolds(secret));
    EXPECT_FALSE(stand_in::PinnedMemoryHolds(secret));
  }
}

TEST_F(EngineTest, UsesTheDeviceThatItIsGiven) {
  stand_in::SetDeviceCount(2);
  Open(1);
  stand_in::SetFault(stand_in::Fault::kError);
  Sample sample;
  ASSERT_EQ(engine_->Run(sample.jobs), Outcome::kDone);
  sample.Verify();
  Open(2);
  EXPECT_EQ(engine_->fault()->error, cudaErrorInvalidDevice);
}

TEST_F(EngineTest, AFailureOfAnyCallWhileOpeningIsAFault) {
  options_.lanes = 1;
  options_.load_bytes = 1 << 20;
  for (int calls = 0;; ++calls) {
    engine_.reset();
    stand_in::FailAfterCalls(calls);
    Open();
    if (!stand_in::HasFailedCall()) break;
    ASSERT_TRUE(engine_->fault()) << calls;
    EXPECT_EQ(engine_->fault()->error, cudaErrorUnknown) << calls;
  }
  EXPECT_FALSE(engine_->fault());
  EXPECT_EQ(faults_, 0);
}

TEST_F(EngineTest, AFailureOfAnyCallInServiceFailsTheWorkAndWipesTheDevice) {
  options_.lanes = 2;
  for (int calls = 0;; ++calls) {
    Open();
    Sample sample;
    stand_in::FailAfterCalls(calls);
    const Outcome outcome = engine_->Run(sample.jobs);
    if (!stand_in::HasFailedCall()) return sample.Verify();
    EXPECT_EQ(outcome, Outcome::kAbandoned) << calls;
    EXPECT_EQ(faults_, calls + 1);
    EXPECT_FALSE(stand_in::DeviceMemoryHolds(sample.jobs[0].input.last(16)));
    EXPECT_FALSE(stand_in::PinnedMemoryHolds(sample.jobs[0].input.last(16)));
    EXPECT_EQ(engine_->Run(sample.jobs), Outcome::kFailed);
    sm4::Run(sample.jobs);
    sample.Verify();
  }
}

TEST_F(EngineTest, AHangFailsAllWorkAndItsMemoryIsNeverTouchedAgain) {
  options_.hang_timeout = milliseconds(500);
  Open();
  stand_in::SetFault(stand_in::Fault::kHang);
  {
    std::deque<Sample> samples(4);
    std::deque<Submitted> works;
    for (Sample& sample : samples) works.emplace_back(*engine_, sample.jobs);
    for (Submitted& work : works) {
      EXPECT_GE(work.outcome.get(), Outcome::kFailed);
    }
    for (const Sample& sample : samples) EXPECT_TRUE(sample.Untouched());
  }
  EXPECT_EQ(engine_->fault()->kind, Fault::Kind::kHang);
  engine_.reset();
  EXPECT_EQ(faults_, 1);
  EXPECT_TRUE(HasAnyDeviceHung());
  EXPECT_GT(stand_in::AllocationsLive(), 0);
}

TEST_F(EngineTest, TheSelfTestCatchesAWrongDevice) {
  stand_in::SetFault(stand_in::Fault::kBadDownloads);
  Open();
  ASSERT_TRUE(engine_->fault());
  EXPECT_EQ(engine_->fault()->kind, Fault::Kind::kFailedCheck);
}

TEST_F(EngineTest, TheVeryFirstSpoiledTransferIsCaughtInEveryMode) {
  using enum stand_in::Fault;
  options_.lanes = 1;
  for (const stand_in::Fault fault : {kBadUploads, kBadDownloads}) {
    for (const Op op : {Op::kCtr, Op::kGcmSeal, Op::kGcmOpen, Op::kXtsGbEncrypt,
                        Op::kCbcDecrypt, Op::kEcbDecrypt}) {
      stand_in::SetFault(kNone);
      Open();
      Sample sample({{.op = op, .size = 12000}});
      // The CPU repeats these.
      for (int i = 0; i < 2; ++i) {
        ASSERT_EQ(engine_->Run(sample.jobs), Outcome::kDone);
      }
      stand_in::SetFault(fault);
      EXPECT_EQ(engine_->Run(sample.jobs), Outcome::kFailed)
          << static_cast<int>(op);
    }
  }
}

TEST_F(EngineTest, AStickyErrorRetiresAnIdleDeviceToo) {
  stand_in::SetDeviceCount(2);
  Open();
  const auto other = Engine::Open(1, options_);
  stand_in::SetFault(stand_in::Fault::kSticky);
  Sample sample;
  EXPECT_EQ(engine_->Run(sample.jobs), Outcome::kAbandoned);
  EXPECT_EQ(other->fault().value().error, cudaErrorIllegalAddress);
  EXPECT_EQ(faults_, 2);
}

// From here on, only the CPU stands guard, as it does against a fault that
// repeats exactly.
TEST_F(EngineTest, SamplingCatchesADeviceThatGoesWrong) {
  options_.checked = false;
  options_.lanes = 1;
  options_.check_every = 5;
  Open();
  Sample sample({{.size = 20000}});
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(engine_->Run(sample.jobs), Outcome::kDone);
  }
  stand_in::SetFault(stand_in::Fault::kBadDownloads);
  int loads = 1;
  while (loads < 9 && engine_->Run(sample.jobs) == Outcome::kDone) ++loads;
  EXPECT_EQ(loads, 5);
  EXPECT_EQ(engine_->fault()->kind, Fault::Kind::kMismatch);
}

TEST_F(EngineTest, EachLanesFirstLoadIsChecked) {
  options_.checked = false;
  Open();
  stand_in::SetFault(stand_in::Fault::kBadDownloads);
  Sample sample({{.size = 20000}});
  EXPECT_EQ(engine_->Run(sample.jobs), Outcome::kFailed);
}

TEST_F(EngineTest, SectorsAreCheckedToo) {
  options_.checked = false;
  Open();
  stand_in::SetFault(stand_in::Fault::kBadDownloads);
  Sample sample(std::vector<Spec>(40, {.op = Op::kXtsGbEncrypt, .size = 512}));
  EXPECT_EQ(engine_->Run(sample.jobs), Outcome::kFailed);
}

TEST_F(EngineTest, AGoodTagIsNeverReportedAsBad) {
  options_.checked = false;
  options_.lanes = 1;
  Open();
  Sample sample({{.op = Op::kGcmOpen, .size = 20000}});
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(engine_->Run(sample.jobs), Outcome::kDone);
  }
  stand_in::SetFault(stand_in::Fault::kBadUploads);
  EXPECT_EQ(engine_->Run(sample.jobs), Outcome::kFailed);
}

}  // namespace
}  // namespace sm4::gpu
