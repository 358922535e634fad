#include "server/engine/router.h"

#include "common/base/limits.h"
#include "tests/server/held_engine.h"
#include "tests/support/status.h"

namespace sm4d::testing {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

class RouterTest : public ::testing::Test {
 protected:
  void Start(RouterOptions options = {}, bool two_gpus = false) {
    options.now = [this] { return now_; };
    const Costs gpu = {
        .latency = 100e-6, .ctr_rate = 8e9, .gcm_rate = 6e9, .job_rate = 2e6};
    std::vector<Router::Candidate> engines = {
        {&cpu_, {.latency = 10e-6, .ctr_rate = 3e9, .gcm_rate = 2e9}},
        {&gpu_, gpu}};
    if (two_gpus) engines.push_back({&second_gpu_, gpu});
    router_.emplace(engines, options);
  }

  void Submit(std::shared_ptr<Batch> batch) {
    router_->Submit(std::move(batch),
                    [this](absl::Status status) { ended_.push_back(status); });
  }

  uint64_t Sent(size_t engine, Reason reason) {
    return router_->status()[engine].batches[static_cast<size_t>(reason)];
  }

  // One megabyte, alone, which takes as long as its engine's figure says.
  void RunOne(microseconds on_cpu, microseconds on_gpu) {
    Submit(SizedBatch(kMebibyte));
    now_ += cpu_.held() > 0 ? on_cpu : on_gpu;
    cpu_.FinishAll();
    gpu_.FinishAll();
  }

  Clock::time_point now_;
  HeldEngine cpu_{{.name = "cpu", .width = 2}};
  HeldEngine gpu_{{.name = "gpu0"}};
  HeldEngine second_gpu_{{.name = "gpu1"}};
  std::optional<Router> router_;
  std::vector<absl::Status> ended_;
};

TEST_F(RouterTest, SmallWorkStaysOnTheCpuAndLargeGoesToTheGpu) {
  Start();
  Submit(SizedBatch(16 * kKibibyte));
  Submit(SizedBatch(kMebibyte));
  EXPECT_EQ(cpu_.At(0).jobs.size(), 1u);
  EXPECT_EQ(gpu_.At(0).jobs.size(), 64u);
  gpu_.Finish();
  EXPECT_EQ(Sent(1, Reason::kFastest), 1u);
  EXPECT_EQ(router_->status()[1].bytes, kMebibyte);
  EXPECT_EQ(router_->status()[0].bytes, 0u);
}

TEST_F(RouterTest, InteractiveAndUnsupportedWorkNeverGoesToTheGpu) {
  Start({.prefer_gpu = true});
  Submit(SizedBatch(8 * kMebibyte, Priority::kInteractive));
  Submit(SizedBatch(8 * kMebibyte, Priority::kBulk, sm4::Op::kCmac));
  EXPECT_EQ(gpu_.held(), 0u);
  EXPECT_EQ(Sent(0, Reason::kInteractive), 1u);
  EXPECT_EQ(Sent(0, Reason::kUnsupported), 1u);
}

TEST_F(RouterTest, UnderLoadEveryEngineGetsItsShare) {
  Start({}, /*two_gpus=*/true);
  for (int i = 0; i < 140; ++i) Submit(SizedBatch(kMebibyte));
  EXPECT_NEAR(cpu_.held(), 20, 1);
  EXPECT_NEAR(gpu_.held(), 60, 1);
  EXPECT_NEAR(second_gpu_.held(), 60, 1);
}

TEST_F(RouterTest, AGpusQueueIsBounded) {
  Start({.prefer_gpu = true, .gpu_queue_bytes = 3 * kMebibyte});
  for (int i = 0; i < 5; ++i) Submit(SizedBatch(kMebibyte));
  EXPECT_EQ(Sent(1, Reason::kPreferred), 3u);
  EXPECT_EQ(Sent(0, Reason::kGpuFull), 2u);
  gpu_.Finish();
  Submit(SizedBatch(1));
  EXPECT_EQ(gpu_.held(), 3u);
}

TEST_F(RouterTest, LeavesAGpuThatSlowsAndReturnsWhenItRecovers) {
  Start();
  for (int i = 0; i < 50; ++i) RunOne(microseconds(530), milliseconds(20));
  const uint64_t while_slow = Sent(1, Reason::kFastest);
  EXPECT_THAT(while_slow,
              ::testing::AllOf(::testing::Gt(1), ::testing::Lt(10)));
  EXPECT_LT(router_->status()[1].costs.gcm_rate, 4e9);

  for (int i = 0; i < 200; ++i) RunOne(microseconds(530), microseconds(270));
  EXPECT_GT(Sent(1, Reason::kProbe), 0u);
  EXPECT_GT(Sent(1, Reason::kFastest), while_slow + 100);
  EXPECT_NEAR(router_->status()[1].costs.gcm_rate, 6e9, 0.3e9);
}

TEST_F(RouterTest, ProbesStayRareHoweverQuietItIs) {
  Start();
  for (int i = 0; i < 500; ++i) {
    now_ += std::chrono::minutes(1);
    RunOne(microseconds(530), microseconds(270));
  }
  EXPECT_NEAR(Sent(0, Reason::kProbe), 5, 1);
}

TEST_F(RouterTest, ManyTinyJobsAreNotMistakenForBulk) {
  Start();
  const auto batch = SizedBatch(16);
  batch->jobs.resize(10'000, batch->jobs[0]);
  Submit(batch);
  EXPECT_EQ(cpu_.held(), 1u);
}

TEST_F(RouterTest, WhatAGpuFailsAtRerunsOnTheCpu) {
  Start();
  const auto batch = SizedBatch(kMebibyte);
  Submit(batch);
  gpu_.Finish(absl::UnavailableError("it broke"));
  EXPECT_EQ(&cpu_.At(0), batch.get());
  EXPECT_TRUE(ended_.empty());
  cpu_.Finish();
  EXPECT_THAT(ended_, ::testing::ElementsAre(IsOk()));

  Submit(SizedBatch(kMebibyte));
  EXPECT_EQ(Sent(0, Reason::kRerun), 1u);
  EXPECT_EQ(Sent(0, Reason::kNoGpu), 1u);
  EXPECT_THAT(router_->status()[1].health, Fails(Code::kUnavailable, "broke"));
}

TEST_F(RouterTest, CancelledWorkDoesNotRerun) {
  Start();
  Submit(SizedBatch(kMebibyte));
  gpu_.Finish(absl::CancelledError("cancelled"));
  EXPECT_EQ(cpu_.held(), 0u);
  EXPECT_THAT(ended_, ::testing::ElementsAre(Fails(Code::kCancelled, "")));
}

}  // namespace
}  // namespace sm4d::testing
