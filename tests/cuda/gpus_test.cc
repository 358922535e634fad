// The server's GPU engines: what they are sent, and when a device fails.

#include "server/engine/gpus.h"

#include <future>
#include <thread>

#include "common/base/limits.h"
#include "server/engine/cpu_engine.h"
#include "server/engine/router.h"
#include "tests/cuda/peer_oracle.h"
#include "tests/cuda/stand_in/controls.h"
#include "tests/server/held_engine.h"
#include "tests/support/bytes.h"
#include "tests/support/status.h"

namespace sm4d::testing {
namespace {

TEST(Gpus, ShortSectorsAreWorthSendingWhereShortGcmJobsAreNot) {
  HeldEngine cpu({.name = "cpu"});
  HeldEngine gpu({.name = "gpu0"});
  const auto goes_to_gpu = [&](sm4::Op op, size_t job_bytes) {
    Router router({{&cpu, {.gcm_rate = 2e9, .xts_rate = 3e9}},
                   {&gpu,
                    {.latency = 100e-6,
                     .gcm_rate = 6e9,
                     .job_rate = 2e6,
                     .xts_rate = 8e9,
                     .xts_job_rate = 10e6}}},
                  {});
    const auto batch = SizedBatch(job_bytes, Priority::kBulk, op);
    batch->jobs.resize(4096, batch->jobs[0]);
    router.Submit(batch, [](const absl::Status&) {});
    const bool sent = gpu.held() == 1;
    cpu.FinishAll();
    gpu.FinishAll();
    return sent;
  };
  EXPECT_FALSE(goes_to_gpu(sm4::Op::kGcmSeal, 512));
  EXPECT_TRUE(goes_to_gpu(sm4::Op::kXtsGbEncrypt, 512));
  EXPECT_TRUE(goes_to_gpu(sm4::Op::kCbcDecrypt, 512));
  EXPECT_FALSE(goes_to_gpu(sm4::Op::kXtsGbEncrypt, 16));
}

TEST(Gpus, ADriverThatNeverAnswersIsGivenUpOn) {
  stand_in::SetFault(stand_in::Fault::kHang);
  const size_t copies = stand_in::CopiesMade();
  const Gpus gpus = OpenGpus({.patience = std::chrono::milliseconds(50)});
  EXPECT_THAT(gpus.why_none, ::testing::HasSubstr("did not answer"));
  EXPECT_TRUE(gpus.engines.empty());

  // When it does answer, all that it made is let go.
  while (stand_in::CopiesMade() == copies) std::this_thread::yield();
  stand_in::SetFault(stand_in::Fault::kNone);
  while (stand_in::AllocationsLive() > 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

TEST(Gpus, TheCpuFillsAFreshBufferAndTheOldIsNeverReused) {
  Gpus gpus = OpenGpus({sm4::gpu::KernelChoice::kSTable});
  ASSERT_EQ(gpus.why_none, "");
  ThreadPool threads("test", 1);
  BufferPool pool(kMebibyte, std::move(gpus.allocator), threads);
  CpuEngine cpu(sm4::BestBackend(), threads);
  Router router({{&cpu, {}}, {gpus.engines[0].get(), {}}},
                {.prefer_gpu = true});
  std::optional<BufferPool::Buffer> buffer;
  const Buffer input = SeededBytes(100'000, 1);
  const auto acquire = [&] {
    buffer.reset();
    pool.Acquire(input.size(),
                 [&](auto got) { buffer.emplace(*std::move(got)); });
    return buffer->bytes();
  };

  const sm4::Key key{Bytes(input).first<16>()};
  Buffer expected(input.size());
  sm4::Job job = {.key = &key,
                  .iv = Bytes(input).last(16),
                  .input = input,
                  .output = expected};
  RunOnPeer(job);
  const auto run = [&] {
    const auto batch = std::make_shared<Batch>();
    batch->urgency.priority = Priority::kBulk;
    batch->output_buffer = &*buffer;
    job.output = buffer->bytes();
    batch->jobs = {job};
    std::promise<absl::Status> promise;
    auto future = promise.get_future();
    router.Submit(batch, [promise = std::move(promise)](auto status) mutable {
      promise.set_value(status);
    });
    EXPECT_THAT(future.get(), IsOk());
    EXPECT_TRUE(std::ranges::equal(buffer->bytes(), expected));
  };

  const MutableBytes old = acquire();
  run();
  EXPECT_EQ(buffer->bytes().data(), old.data());

  // The last call fails, with the copy to the buffer still on its way.
  const size_t before = stand_in::CallsMade();
  run();
  stand_in::FailAfterCalls(stand_in::CallsMade() - before - 1);
  buffer->MarkSecret(old);
  run();
  EXPECT_EQ(router.status()[0].batches[static_cast<size_t>(Reason::kRerun)],
            1u);
  const MutableBytes fresh = buffer->bytes();
  EXPECT_NE(fresh.data(), old.data());
  EXPECT_EQ(acquire().data(), fresh.data());
  EXPECT_FALSE(stand_in::PinnedMemoryHolds(Bytes(expected).last(16)));
  gpus.engines.clear();
  threads.Join();
}

}  // namespace
}  // namespace sm4d::testing
