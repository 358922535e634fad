#include "sm4/gpu/device_cipher.h"

#include <gtest/gtest.h>

#include "cuda/block_plan.h"
#include "cuda/checks/job_set.h"
#include "cuda/resources.h"
#include "tests/cuda/peer_oracle.h"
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

  const checks::JobSet set_{{{{.size = 700},
                              {.op = Op::kGcmSeal, .size = 90, .aad_size = 20},
                              {.op = Op::kXtsGbEncrypt, .size = 1024}}},
                            sm4d::testing::RunOnPeer};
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
  std::vector<Job> mixed = {jobs_[0], jobs_[0], jobs_[1],
                            jobs_[1], jobs_[1], jobs_[2]};
  mixed[0].key = nullptr;
  mixed[2].op = Op::kCcmSeal;
  mixed[4].iv = {};
  ASSERT_EQ(cipher_->Enqueue(mixed, stream_.get()), cudaSuccess);
  ASSERT_EQ(cipher_->Finish(), cudaSuccess);
  EXPECT_EQ(mixed[0].result, Result::kMissingKey);
  EXPECT_EQ(mixed[2].result, Result::kUnknownOp);
  EXPECT_EQ(mixed[4].result, Result::kBadIvSize);
  jobs_ = {mixed[1], mixed[3], mixed[5]};
  Verify();
}

TEST_F(DeviceCipherTest, RefusesStealingAndCbcInPlaceAndTouchesNeither) {
  Create();
  Job stealing = jobs_[2];
  stealing.input = stealing.input.first(17);
  stealing.output = stealing.output.first(17);
  Job in_place = jobs_[2];
  in_place.op = Op::kCbcDecrypt;
  in_place.input = in_place.output;
  Job one_key = jobs_[2];
  one_key.tweak_key = one_key.key;
  std::vector<Job> bad = {stealing, in_place, one_key};
  ASSERT_EQ(cipher_->Enqueue(bad, stream_.get()), cudaSuccess);
  ASSERT_EQ(cipher_->Finish(), cudaSuccess);
  EXPECT_EQ(bad[0].result, Result::kPartialBlock);
  EXPECT_EQ(bad[1].result, Result::kOverlappingBuffers);
  EXPECT_EQ(bad[2].result, Result::kEqualXtsKeys);
  EXPECT_TRUE(std::ranges::equal(
      set_.before(), std::span(device_.get(), set_.before().size())));
}

TEST_F(DeviceCipherTest, HasRoomForTwoKeysInEveryJob) {
  std::vector<checks::Spec> specs;
  while (specs.size() < 16) {
    specs.push_back(
        {.op = Op::kXtsIeeeDecrypt, .size = 16, .key = 2 * specs.size()});
  }
  const checks::JobSet set(specs, sm4d::testing::RunOnPeer);
  ASSERT_EQ(Allocate(set.before().size(), device_), cudaSuccess);
  std::ranges::copy(set.before(), device_.get());
  jobs_ = set.JobsAt(device_.get());
  Create({.max_jobs = specs.size(), .max_iv_and_aad_bytes = 0});
  ASSERT_EQ(cipher_->Enqueue(jobs_, stream_.get()), cudaSuccess);
  ASSERT_EQ(cipher_->Finish(), cudaSuccess);
  set.Verify(jobs_, {device_.get(), set.before().size()});
}

TEST(BlockPlan, SectorsShareTilesEvenWhenTheirKeysTakeTurns) {
  std::vector<BlockJob> jobs;
  jobs.reserve(2048);
  for (uint32_t i = 0; i < 2048; ++i) {
    jobs.push_back({.blocks = 32, .key = i % 2, .mode = BlockMode::kXtsIeee});
  }
  BlockBatch batches[kBlockModes] = {};
  PlanBlockJobs(jobs, batches);
  EXPECT_EQ(batches[0].tile_count, 2048 * 512 / kTileBytes);
}

TEST_F(DeviceCipherTest, RefusesBatchesPastItsLimits) {
  Create({.max_jobs = 1});
  EXPECT_EQ(cipher_->Enqueue(jobs_, stream_.get()), cudaErrorInvalidValue);
  Create({.max_iv_and_aad_bytes = 31});
  EXPECT_EQ(cipher_->Enqueue(jobs_, stream_.get()), cudaErrorInvalidValue);
  Create({.max_jobs = 3, .max_iv_and_aad_bytes = 32});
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
    EXPECT_EQ(error, cudaErrorUnknown) << calls;
    EXPECT_EQ(jobs_[1].result, Result::kNotRun) << calls;
  }
  Verify();
}

}  // namespace
}  // namespace sm4::gpu
