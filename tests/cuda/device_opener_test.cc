#include "sm4/gpu/device_opener.h"

#include <gtest/gtest.h>

#include "cuda/checks/job_set.h"
#include "cuda/resources.h"
#include "tests/cuda/peer_oracle.h"
#include "tests/cuda/stand_in/controls.h"

namespace sm4::gpu {
namespace {

// The stand-in's device memory can be read and written in place.
class DeviceOpenerTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(CreateStream(stream_), cudaSuccess);
    ASSERT_EQ(Allocate(kPlaintextBytes, device_), cudaSuccess);
    ASSERT_FALSE(DeviceOpener::Create(kOptions, opener_));
    std::ranges::copy(set_.before(), opener_->buffer().begin());
    jobs_ = set_.JobsAt(opener_->buffer().data());
  }

  void TearDown() override {
    stand_in::SetFault(stand_in::Fault::kNone);
    stand_in::FailAfterCalls(-1);
  }

  cudaError_t Enqueue(size_t offset = 0, size_t size = kPlaintextBytes) {
    const Destination to = {offset, {device_.get(), size}};
    return opener_->Enqueue(jobs_, {&to, 1}, stream_.get());
  }

  std::vector<uint8_t> Plaintext() const {
    std::vector<uint8_t> plaintext(kPlaintextBytes);
    std::span<uint8_t> rest = plaintext;
    for (Job job : jobs_) {
      job.output = rest.first(job.output.size());
      rest = rest.subspan(job.output.size());
      sm4d::testing::RunOnPeer(job);
    }
    return plaintext;
  }

  static constexpr size_t kPlaintextBytes = 12'100;
  static constexpr OpenerOptions kOptions = {.buffer_bytes = 32768,
                                             .max_jobs = 2};
  const checks::JobSet set_{{{{.op = Op::kGcmOpen, .size = 12'000},
                              {.op = Op::kGcmOpen, .size = 100}}},
                            sm4d::testing::RunOnPeer};
  Stream stream_;
  DeviceBytes device_;
  std::unique_ptr<DeviceOpener> opener_;
  std::vector<Job> jobs_;
};

TEST_F(DeviceOpenerTest, DeliversOnlyWhatIsAskedForAndKeepsNoCopy) {
  stand_in::SetFault(stand_in::Fault::kHang);
  ASSERT_EQ(Enqueue(11'991, 50), cudaSuccess);
  EXPECT_EQ(Enqueue(), cudaErrorIllegalState);
  stand_in::SetFault(stand_in::Fault::kNone);
  ASSERT_FALSE(opener_->Finish());

  const std::vector<uint8_t> plaintext = Plaintext();
  const std::span all(plaintext);
  EXPECT_TRUE(std::ranges::equal(std::span(device_.get(), 50),
                                 all.subspan(11'991, 50)));
  EXPECT_FALSE(stand_in::DeviceMemoryHolds(all.first(16)));
  EXPECT_FALSE(stand_in::DeviceMemoryHolds(all.last(16)));
  EXPECT_FALSE(stand_in::PinnedMemoryHolds(all.subspan(11'991, 16)));
}

TEST_F(DeviceOpenerTest, RefusesWhatItCannotRun) {
  EXPECT_EQ(Enqueue(1), cudaErrorInvalidValue);
  EXPECT_EQ(Enqueue(SIZE_MAX, 2), cudaErrorInvalidValue);
  const Job good = jobs_[0];
  jobs_[0].op = Op::kCtr;
  EXPECT_EQ(Enqueue(0, 1), cudaErrorInvalidValue);
  jobs_[0] = good;
  jobs_[0].input = set_.before().first(100);
  EXPECT_EQ(Enqueue(0, 1), cudaErrorInvalidValue);
  jobs_ = {good, good, good};
  EXPECT_EQ(Enqueue(0, 1), cudaErrorInvalidValue);
}

TEST_F(DeviceOpenerTest, TellsABadUploadFromADamagedMessage) {
  stand_in::SetFault(stand_in::Fault::kBadUploads);
  ASSERT_EQ(Enqueue(), cudaSuccess);
  EXPECT_EQ(opener_->Finish().value().kind, Fault::Kind::kMismatch);

  stand_in::SetFault(stand_in::Fault::kNone);
  const_cast<uint8_t&>(jobs_[0].input[5]) ^= 1;
  ASSERT_EQ(Enqueue(), cudaSuccess);
  ASSERT_FALSE(opener_->Finish());
  EXPECT_EQ(jobs_[0].result, Result::kAuthenticationFailed);
  EXPECT_EQ(jobs_[1].result, Result::kOk);
  EXPECT_EQ(std::count(device_.get(), device_.get() + 12'000, 0), 12'000);
}

TEST_F(DeviceOpenerTest, TheSelfTestCatchesAWrongDevice) {
  stand_in::SetFault(stand_in::Fault::kBadDownloads);
  EXPECT_EQ(DeviceOpener::Create(kOptions, opener_).value().kind,
            Fault::Kind::kMismatch);
}

TEST_F(DeviceOpenerTest, ReportsAFailureOfAnyCall) {
  for (int calls = 0;; ++calls) {
    stand_in::FailAfterCalls(calls);
    const bool failed = Enqueue() != cudaSuccess || opener_->Finish();
    ASSERT_EQ(failed, stand_in::HasFailedCall()) << calls;
    if (!failed) break;
    EXPECT_EQ(jobs_[0].result, Result::kNotRun) << calls;
    ASSERT_EQ(cudaStreamSynchronize(stream_.get()), cudaSuccess);
  }
  EXPECT_TRUE(std::ranges::equal(std::span(device_.get(), kPlaintextBytes),
                                 Plaintext()));
}

}  // namespace
}  // namespace sm4::gpu
