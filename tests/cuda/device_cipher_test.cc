#include "sm4/gpu/device_cipher.h"

#include <gtest/gtest.h>

#include "cuda/checks/job_set.h"
#include "cuda/resources.h"
#include "tests/cuda/libgcrypt_oracle.h"
#include "tests/cuda/stand_in/controls.h"

namespace sm4::gpu {
namespace {

// The stand-in's device memory can be read and written in place.
class DeviceCipherTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(CreateStream(stream_), cudaSuccess);
    ASSERT_EQ(Allocate(set_.before().size(), device_), cudaSuccess);
    std::ranges::copy(set_.before(), device_.get());
    jobs_ = set_.JobsAt(device_.get());
  }

  void TearDown() override {
    stand_in::FailAfterCalls(-1);
    stand_in::SetSharedMemoryLimit(size_t{227} << 10);
  }

  void Create(const CipherOptions& options = {}) {
    ASSERT_EQ(DeviceCipher::Create(options, cipher_), cudaSuccess);
  }

  void Verify() { set_.Verify(jobs_, {device_.get(), set_.before().size()}); }

  const checks::JobSet set_{
      {{{.size = 700}, {.op = Op::kGcmSeal, .size = 90, .aad_size = 20}}},
      sm4d::testing::RunOnLibgcrypt};
  Stream stream_;
  DeviceBytes device_;
  std::vector<Job> jobs_;
  std::unique_ptr<DeviceCipher> cipher_;
};

TEST_F(DeviceCipherTest, EnqueueDoesNotWaitAndTakesOneBatchAtATime) {
  Create();
  stand_in::SetFault(stand_in::Fault::kHang);
  EXPECT_EQ(cipher_->Enqueue(jobs_, stream_.get()), cudaSuccess);
  EXPECT_EQ(jobs_[0].result, Result::kNotRun);
  EXPECT_EQ(cipher_->Enqueue(jobs_, stream_.get()), cudaErrorIllegalState);
  stand_in::SetFault(stand_in::Fault::kNone);
  EXPECT_EQ(cipher_->Finish(), cudaSuccess);
  Verify();
}

TEST_F(DeviceCipherTest, BadJobsFailAlone) {
  Create();
  std::vector<Job> mixed = {jobs_[0], jobs_[0], jobs_[1], jobs_[1], jobs_[1]};
  mixed[0].key = nullptr;
  mixed[2].op = Op::kCcmSeal;
  mixed[4].iv = {};
  ASSERT_EQ(cipher_->Enqueue(mixed, stream_.get()), cudaSuccess);
  ASSERT_EQ(cipher_->Finish(), cudaSuccess);
  EXPECT_EQ(mixed[0].result, Result::kMissingKey);
  EXPECT_EQ(mixed[2].result, Result::kUnknownOp);
  EXPECT_EQ(mixed[4].result, Result::kBadIvSize);
  jobs_ = {mixed[1], mixed[3]};
  Verify();
}

TEST_F(DeviceCipherTest, RefusesBatchesPastItsLimits) {
  Create({.max_jobs = 1});
  EXPECT_EQ(cipher_->Enqueue(jobs_, stream_.get()), cudaErrorInvalidValue);
  Create({.max_iv_and_aad_bytes = 31});
  EXPECT_EQ(cipher_->Enqueue(jobs_, stream_.get()), cudaErrorInvalidValue);
  Create({.max_jobs = 2, .max_iv_and_aad_bytes = 32});
  EXPECT_EQ(cipher_->Enqueue({}, stream_.get()), cudaSuccess);
  EXPECT_EQ(cipher_->Finish(), cudaSuccess);
  EXPECT_EQ(cipher_->Enqueue(jobs_, stream_.get()), cudaSuccess);
  EXPECT_EQ(cipher_->Finish(), cudaSuccess);
  Verify();
}

TEST_F(DeviceCipherTest, TablesShrinkToFitTheCard) {
  stand_in::SetSharedMemoryLimit(size_t{64} << 10);
  Create({.kernel = KernelChoice::kTTable});
  EXPECT_EQ(cipher_->Enqueue(jobs_, stream_.get()), cudaSuccess);
  EXPECT_EQ(cipher_->Finish(), cudaSuccess);
  Verify();
}

TEST_F(DeviceCipherTest, ReportsAFailureOfAnyCall) {
  for (int calls = 0;; ++calls) {
    Create();
    stand_in::FailAfterCalls(calls);
    cudaError_t error = cipher_->Enqueue(jobs_, stream_.get());
    if (error == cudaSuccess) error = cipher_->Finish();
    if (!stand_in::HasFailedCall()) break;
    EXPECT_EQ(error, cudaErrorLaunchFailure) << calls;
    EXPECT_EQ(jobs_[1].result, Result::kNotRun) << calls;
  }
  Verify();
}

}  // namespace
}  // namespace sm4::gpu
