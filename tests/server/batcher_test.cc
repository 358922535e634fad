#include "server/engine/batcher.h"

#include <future>

#include "common/base/limits.h"
#include "server/engine/cpu_engine.h"
#include "tests/cpu/message.h"
#include "tests/server/held_engine.h"
#include "tests/support/property.h"
#include "tests/support/status.h"

namespace sm4d::testing {
namespace {

constexpr auto kForever = std::chrono::hours(1);

std::future<absl::Status> SubmitTo(Batcher& batcher,
                                   std::shared_ptr<Batch> batch) {
  std::promise<absl::Status> promise;
  auto future = promise.get_future();
  batcher.Submit(std::move(batch),
                 [promise = std::move(promise)](absl::Status status) mutable {
                   promise.set_value(std::move(status));
                 });
  return future;
}

class BatcherTest : public ::testing::Test {
 protected:
  // Leaves the engine with all the bulk work that it has room for.
  void StartBusy(QueueOptions bulk = {3000, kForever}) {
    batcher_.emplace(
        router_, BatcherOptions{.interactive = {3000, kForever}, .bulk = bulk});
    Submit(SizedBatch(100));
  }

  void TearDown() override {
    engine_.FinishAll();
    batcher_.reset();
  }

  std::future<absl::Status> Submit(std::shared_ptr<Batch> batch) {
    return SubmitTo(*batcher_, std::move(batch));
  }

  HeldEngine engine_{{.name = "cpu"}};
  Router router_{{{&engine_, {}}}, {}};
  std::optional<Batcher> batcher_;
};

TEST_F(BatcherTest, NothingWaitsWhenIdleOrLargeOrBehindTheOtherPriority) {
  StartBusy();
  EXPECT_EQ(engine_.held(), 1u);
  Submit(SizedBatch(100, Priority::kInteractive));
  EXPECT_EQ(engine_.held(), 2u);
  Submit(SizedBatch(4096));
  EXPECT_EQ(engine_.held(), 3u);
}

TEST_F(BatcherTest, SmallBatchesGatherUntilFullAndEachGetsItsOwnResults) {
  StartBusy();
  const std::array batches = {SizedBatch(1024), SizedBatch(1024),
                              SizedBatch(1024)};
  auto first = Submit(batches[0]);
  Submit(batches[1]);
  EXPECT_EQ(engine_.held(), 1u);
  Submit(batches[2]);
  ASSERT_EQ(engine_.held(), 2u);
  ASSERT_EQ(engine_.At(1).jobs.size(), 3u);
  engine_.At(1).jobs[1].result = sm4::Result::kAuthenticationFailed;
  engine_.At(1).jobs[2].result = sm4::Result::kOk;
  engine_.FinishAll();
  EXPECT_THAT(first.get(), IsOk());
  EXPECT_EQ(batches[1]->jobs[0].result, sm4::Result::kAuthenticationFailed);
  EXPECT_EQ(batches[2]->jobs[0].result, sm4::Result::kOk);
  EXPECT_EQ(batcher_->shared_batches(), 3u);
}

TEST_F(BatcherTest, TheWaitEndsAtItsDeadline) {
  StartBusy({3000, std::chrono::milliseconds(1)});
  const auto batch = SizedBatch(100);
  Submit(batch);
  EXPECT_EQ(&engine_.At(1), batch.get());
}

TEST_F(BatcherTest, TheWaitEndsWhenTheEngineHasRoomAndTheUnwantedAreLeftOut) {
  StartBusy();
  const std::array batches = {SizedBatch(100), SizedBatch(200),
                              SizedBatch(300)};
  std::atomic<bool> cancelled = false;
  batches[0]->urgency.cancelled = [] { return true; };
  batches[1]->urgency.deadline = Clock::now();
  batches[2]->urgency.cancelled = [&] { return cancelled.load(); };
  std::array ends = {Submit(batches[0]), Submit(batches[1]),
                     Submit(batches[2])};
  engine_.Finish();

  Batch& shared = engine_.At(0);
  ASSERT_EQ(shared.jobs.size(), 1u);
  EXPECT_EQ(shared.jobs[0].input.size(), 300u);
  EXPECT_THAT(shared.urgency.StillWanted(), IsOk());
  cancelled = true;
  engine_.Finish(shared.urgency.StillWanted());
  EXPECT_THAT(ends[0].get(), Fails(Code::kCancelled, ""));
  EXPECT_THAT(ends[1].get(), Fails(Code::kDeadlineExceeded, ""));
  EXPECT_THAT(ends[2].get(), Fails(Code::kCancelled, ""));
}

TEST_F(BatcherTest, AFullQueueRefusesAtOnceAndRecovers) {
  StartBusy({1, kForever, /*max_batches=*/2, /*max_bytes=*/8192});
  Submit(SizedBatch(100));
  EXPECT_THAT(Submit(SizedBatch(100)).get(),
              Fails(Code::kResourceExhausted, "2 batches"));
  engine_.FinishAll();
  Submit(SizedBatch(8192));
  EXPECT_THAT(Submit(SizedBatch(100)).get(),
              Fails(Code::kResourceExhausted, "8192 bytes"));
  Submit(SizedBatch(100, Priority::kInteractive));
  EXPECT_EQ(engine_.held(), 2u);
}

TEST(Batcher, ManyCallersGetTheirOwnAnswers) {
  ThreadPool threads("test", 2, /*reserve=*/true);
  CpuEngine cpu(sm4::BestBackend(), threads);
  CpuEngine other(sm4::BestBackend(), threads);
  Router router({{&cpu, {}}, {&other, {}}}, {});
  Batcher batcher(router, {});
  std::vector<Message> messages;
  std::vector<Buffer> answers;
  for (Dice dice(1); messages.size() < 40;) {
    messages.push_back(
        SeededMessage(kAllOps[dice.Below(3)], dice.Size(19), dice.Seed()));
    answers.push_back(Expected(messages.back()));
  }

  const auto call = [&](uint64_t seed) {
    Dice dice(seed);
    for (int i = 0; i < 150; ++i) {
      const size_t which = dice.Below(messages.size());
      const Keys keys(messages[which]);
      Buffer output(answers[which].size());
      auto batch = std::make_shared<Batch>();
      batch->jobs.push_back(keys.MakeJob(messages[which]));
      batch->jobs[0].output = output;
      batch->urgency.priority = static_cast<Priority>(dice.Below(2));
      EXPECT_THAT(SubmitTo(batcher, batch).get(), IsOk());
      EXPECT_EQ(batch->jobs[0].result, sm4::Result::kOk);
      EXPECT_TRUE(output == answers[which]);
    }
  };
  std::vector<std::jthread> callers;
  while (callers.size() < 12) callers.emplace_back(call, callers.size());
  callers.clear();
  batcher.Stop();
  threads.Join();
  EXPECT_GT(batcher.shared_batches(), 0u);
}

}  // namespace
}  // namespace sm4d::testing
