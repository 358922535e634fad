// The threads, the buffer pool and the CPU engine.

#include <future>
#include <latch>

#include "common/limits.h"
#include "server/engine/buffer_pool.h"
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
  EXPECT_EQ(engine_.status().bytes, 48u * 16384);
}

TEST_F(CpuEngineTest, CancellationStopsTheSlicesThatHaveNotStarted) {
  const auto batch = std::make_shared<OwningBatch>(160, 16384);
  std::atomic<int> asked = 0;
  batch->urgency.cancelled = [&] { return ++asked > 2; };
  EXPECT_THAT(RunToEnd(batch), Fails(Code::kCancelled, ""));
  EXPECT_EQ(engine_.status().jobs, 32u);
}

TEST_F(CpuEngineTest, WorkPastItsDeadlineDoesNotRun) {
  const auto batch = std::make_shared<OwningBatch>(1, 10);
  batch->urgency.deadline = Clock::now();
  EXPECT_THAT(RunToEnd(batch), Fails(Code::kDeadlineExceeded, "deadline"));
  EXPECT_EQ(batch->jobs[0].result, sm4::Result::kNotRun);
}

TEST_F(CpuEngineTest, AnEmptyBulkBatchIsDoneToo) {
  const auto batch = std::make_shared<Batch>();
  batch->urgency.priority = Priority::kBulk;
  EXPECT_THAT(RunToEnd(batch), IsOk());
}

}  // namespace
}  // namespace sm4d::testing
