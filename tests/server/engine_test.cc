// The threads, the buffer pool and the CPU engine.

#include <future>
#include <latch>

#include "common/base/limits.h"
#include "server/engine/buffer_pool.h"
#include "server/engine/costs.h"
#include "server/engine/cpu_engine.h"
#include "server/engine/strand.h"
#include "tests/cpu/message.h"
#include "tests/support/status.h"

namespace sm4d::testing {
namespace {

using ::testing::ElementsAre;
using PoolBuffer = BufferPool::Buffer;

TEST(ThreadPool, InteractiveTasksPassQueuedBulkOnes) {
  ThreadPool pool("test", 1);
  std::latch gate(1);
  std::string order;
  pool.Post(Priority::kInteractive, [&] { gate.wait(); });
  for (const char label : std::string("aBcD")) {
    pool.Post(label < 'a' ? Priority::kInteractive : Priority::kBulk,
              [&order, label] { order += label; });
  }
  gate.count_down();
  pool.Join();
  EXPECT_EQ(order, "BDac");
}

TEST(ThreadPool, TheReserveRunsInteractiveTasksWhileBulkOnesHoldTheRest) {
  ThreadPool pool("test", 1, /*reserve=*/true);
  std::latch started(1);
  std::latch gate(1);
  std::atomic<bool> second_bulk_ran = false;
  pool.Post(Priority::kBulk, [&] {
    started.count_down();
    gate.wait();
  });
  pool.Post(Priority::kBulk, [&] { second_bulk_ran = true; });
  started.wait();
  pool.Post(Priority::kInteractive, [&] {
    EXPECT_FALSE(second_bulk_ran);
    gate.count_down();
  });
  gate.wait();
  pool.Join();
}

TEST(ArenaAllocator, JoinsWhatIsFreedAndOverflowsToPages) {
  Buffer arena(8 * 4096);
  const auto allocator = MakeArenaAllocator(arena, nullptr);
  for (size_t i = 0; i < 8; ++i) {
    EXPECT_EQ(allocator->Allocate(4096), &arena[4096 * i]);
  }
  uint8_t* outside = allocator->Allocate(4096);
  ASSERT_NE(outside, nullptr);
  allocator->Free(outside, 4096);
  for (const size_t i : {0, 2, 3, 6, 5}) {
    allocator->Free(&arena[4096 * i], 4096);
  }
  EXPECT_EQ(allocator->Allocate(8192), &arena[4096 * 2]);
  EXPECT_EQ(allocator->Allocate(8192), &arena[4096 * 5]);
  EXPECT_EQ(allocator->Allocate(4096), arena.data());
}

TEST(Strand, RunsTasksOneAtATimeAndNotWithinEachOther) {
  Strand strand;
  int count = 0;
  ThreadPool pool("test", 4);
  for (int i = 0; i < 5000; ++i) {
    pool.Post(Priority::kBulk, [&] {
      strand.Run([&] {
        const int before = count;
        strand.Run([&] { ++count; });
        count = before + 1;
      });
    });
  }
  pool.Join();
  EXPECT_EQ(count, 10000);
}

class CountingAllocator : public Allocator {
 public:
  explicit CountingAllocator(size_t& held) : held_(held) {}
  uint8_t* Allocate(size_t bytes) override {
    held_ += bytes;
    return new uint8_t[bytes];
  }
  void Free(uint8_t* memory, size_t bytes) override {
    held_ -= bytes;
    delete[] memory;
  }

 private:
  size_t& held_;
};

class BufferPoolTest : public ::testing::Test {
 protected:
  std::future<absl::StatusOr<PoolBuffer>> Ask(size_t bytes) {
    std::promise<absl::StatusOr<PoolBuffer>> promise;
    auto future = promise.get_future();
    pool_.Acquire(bytes, [promise = std::move(promise)](auto buffer) mutable {
      promise.set_value(std::move(buffer));
    });
    return future;
  }

  static bool Ready(const auto& future) {
    return future.wait_for(std::chrono::seconds(0)) ==
           std::future_status::ready;
  }

  size_t held_ = 0;
  ThreadPool threads_{"test", 1};
  BufferPool pool_{kMebibyte, std::make_unique<CountingAllocator>(held_),
                   threads_};
};

TEST_F(BufferPoolTest, RequestsPastTheLimitWaitInOrder) {
  std::optional<PoolBuffer> first = Must(Ask(700'000).get());
  auto large = Ask(500'000);
  auto small = Ask(1000);
  EXPECT_FALSE(Ready(large));
  EXPECT_FALSE(Ready(small))
      << "it would fit, but must not starve the large one";
  first.reset();
  EXPECT_EQ(Must(large.get()).bytes().size(), 500'000u);
  EXPECT_EQ(Must(small.get()).bytes().size(), 1000u);
  EXPECT_LE(held_, kMebibyte) << "spare memory counts too";
  EXPECT_EQ(pool_.bytes_in_use(), 0u);
}

TEST_F(BufferPoolTest, MayRefuseWhileAWholePoolOfRequestsWaits) {
  absl::Status last;
  const auto ask = [&] {
    pool_.AcquireOrRefuse(1, [&](auto buffer) { last = buffer.status(); });
  };
  std::optional<PoolBuffer> first = Must(Ask(kMebibyte).get());
  auto second = Ask(kMebibyte);
  ask();
  EXPECT_THAT(last, Fails(Code::kResourceExhausted, "already wait"));
  first.reset();
  Must(second.get());
  ask();
  EXPECT_THAT(last, IsOk());
}

TEST_F(BufferPoolTest, RefusesWhatCouldNeverFit) {
  EXPECT_THAT(Ask(kMebibyte + 1).get().status(),
              Fails(Code::kResourceExhausted, "limit"));
}

TEST_F(BufferPoolTest, PlaintextIsWipedBeforeReuse) {
  {
    PoolBuffer buffer = Must(Ask(4).get());
    std::ranges::fill(buffer.bytes(), 7);
    buffer.MarkSecret(buffer.bytes().last(2));
  }
  EXPECT_THAT(Must(Ask(4).get()).bytes(), ElementsAre(7, 7, 0, 0));
}

struct OwningBatch : Batch {
  OwningBatch(size_t count, size_t size)
      : message(SeededMessage(Op::kGcmSeal, size, 1)),
        keys(message),
        outputs(count, Buffer(size + 16)) {
    for (Buffer& output : outputs) {
      jobs.push_back(keys.MakeJob(message));
      jobs.back().output = output;
    }
  }

  Message message;
  Keys keys;
  std::vector<Buffer> outputs;
};

class CpuEngineTest : public ::testing::Test {
 protected:
  // Also checks that `done` runs exactly once.
  absl::Status RunToEnd(const std::shared_ptr<Batch>& batch) {
    std::vector<absl::Status> calls;
    engine_.Submit(batch, [&](absl::Status status) {
      finisher_ = std::this_thread::get_id();
      calls.push_back(std::move(status));
    });
    threads_.Join();
    EXPECT_EQ(calls.size(), 1u);
    return calls.at(0);
  }

  ThreadPool threads_{"test", 3};
  CpuEngine engine_{sm4::BestBackend(), threads_};
  std::thread::id finisher_;
};

TEST_F(CpuEngineTest, SmallInteractiveWorkStaysOnTheCallersThread) {
  const auto batch = std::make_shared<OwningBatch>(10, 100);
  EXPECT_THAT(RunToEnd(batch), IsOk());
  EXPECT_EQ(finisher_, std::this_thread::get_id());
  EXPECT_EQ(batch->outputs, std::vector(10, Expected(batch->message)));
}

TEST_F(CpuEngineTest, OneBulkBatchRunsOnSeveralThreadsAtOnce) {
  const auto batch = std::make_shared<OwningBatch>(48, 16384);
  // Each slice asks this before it starts, and none goes on until three have.
  std::latch together(3);
  batch->urgency = {.priority = Priority::kBulk, .cancelled = [&] {
                      together.arrive_and_wait();
                      return false;
                    }};
  EXPECT_THAT(RunToEnd(batch), IsOk());
  EXPECT_EQ(batch->outputs, std::vector(48, Expected(batch->message)));
}

TEST_F(CpuEngineTest, OneLongCtrJobIsCutIntoSlices) {
  Message message = SeededMessage(Op::kCtr, 2 * kSliceBytes + 5, 1);
  message.offset = 7;
  const Keys keys(message);
  Buffer output(message.input.size());
  const auto batch = std::make_shared<Batch>();
  batch->jobs.emplace_back(keys.MakeJob(message)).output = output;
  std::atomic<int> slices = 0;
  batch->urgency.cancelled = [&] { return ++slices < 0; };
  EXPECT_THAT(RunToEnd(batch), IsOk());
  EXPECT_EQ(slices, 3);
  EXPECT_EQ(batch->jobs[0].result, sm4::Result::kOk);
  EXPECT_TRUE(output == Expected(message));
}

TEST_F(CpuEngineTest, CancellationStopsTheSlicesThatHaveNotStarted) {
  const auto batch = std::make_shared<OwningBatch>(160, 16384);
  std::atomic<int> asked = 0;
  batch->urgency.cancelled = [&] { return ++asked > 2; };
  EXPECT_THAT(RunToEnd(batch), Fails(Code::kCancelled, ""));
  EXPECT_EQ(
      std::ranges::count(batch->jobs, sm4::Result::kOk, &sm4::Job::result), 32);
}

TEST_F(CpuEngineTest, WorkPastItsDeadlineDoesNotRun) {
  const auto batch = std::make_shared<OwningBatch>(1, 10);
  batch->urgency.deadline = Clock::now();
  EXPECT_THAT(RunToEnd(batch), Fails(Code::kDeadlineExceeded, "deadline"));
  EXPECT_EQ(batch->jobs[0].result, sm4::Result::kNotRun);
}

TEST(Costs, MeasuringThemLeavesNoMemoryHeld) {
  size_t held = 0;
  ThreadPool threads("test", 1);
  BufferPool pool(256 * kMebibyte, std::make_unique<CountingAllocator>(held),
                  threads);
  CpuEngine engine(sm4::BestBackend(), threads);
  MeasureCosts(engine, pool);
  threads.Join();
  EXPECT_LT(held, 2 * kMebibyte) << "only the last batch may come back late";
}

TEST_F(CpuEngineTest, AnEmptyBulkBatchIsDoneToo) {
  const auto batch = std::make_shared<Batch>();
  batch->urgency.priority = Priority::kBulk;
  EXPECT_THAT(RunToEnd(batch), IsOk());
}

}  // namespace
}  // namespace sm4d::testing
