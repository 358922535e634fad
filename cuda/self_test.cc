#include "cuda/self_test.h"

#include <algorithm>

#include "cuda/kernels/batch.h"

namespace sm4::gpu {

SelfTest::SelfTest(size_t processors, size_t max_uncut_bytes,
                   const Backend& backend)
    : backend_(backend) {
  while (keys_.size() < 3) keys_.emplace_back(Noise(kKeyBytes).first<16>());

  Job& carrying = Add(Op::kCtr, processors * kTileBytes + 100, kBlockBytes);
  const std::span<uint8_t> counter = Noise(kBlockBytes);
  std::ranges::fill(counter.subspan(1, 14), 0xff);
  carrying.iv = counter;
  carrying.offset = 5;

  for (size_t i = 0; i < processors; ++i) {
    Add(Op::kGcmSeal, kTileBytes, kGcmNonceBytes);
    AddOpening(/*forged=*/false);
  }
  for (const size_t size : {0, 1, 5000}) {
    Add(Op::kGcmSeal, size, 20).tag_size = 13;
    jobs_.back().output = jobs_.back().output.first(size + 13);
    AddOpening(/*forged=*/size != 1);
  }

  using enum Op;
  AddUnits(kXtsGbEncrypt, kTileBytes / 4, 4 * processors);
  // A whole tile, and one that is not.
  const size_t blocks =
      std::min<size_t>(kTileBytes + 1000, max_uncut_bytes) / kBlockBytes;
  for (const Op op :
       {kXtsIeeeEncrypt, kXtsGbDecrypt, kCbcDecrypt, kEcbDecrypt}) {
    AddUnits(op, blocks * kBlockBytes, 1);
    AddUnits(op, kRowBytes, 2);
  }
}

std::span<uint8_t> SelfTest::Noise(size_t size) {
  std::vector<uint8_t>& bytes = buffers_.emplace_back(size);
  for (uint8_t& byte : bytes) {
    noise_ = noise_ * 6364136223846793005 + 1;
    byte = noise_ >> 56;
  }
  return bytes;
}

Job& SelfTest::Add(Op op, size_t size, size_t iv_size) {
  Job job = {.op = op,
             .key = &keys_[jobs_.size() % keys_.size()],
             .iv = Noise(iv_size),
             .aad = Noise(jobs_.size() % 40),
             .input = Noise(size)};
  job.output = Noise(OutputSize(job));
  return jobs_.emplace_back(job);
}

void SelfTest::AddUnits(Op op, size_t size, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    Job& job = Add(op, size, kBlockBytes);
    job.key = &keys_.front();
    job.tweak_key = &keys_.back();
  }
}

void SelfTest::AddOpening(bool forged) {
  Job job = jobs_.back();
  job.output = Noise(job.output.size());
  Run(backend_, {&job, 1});
  job.output.back() ^= forged ? 1 : 0;
  job.op = Op::kGcmOpen;
  job.input = job.output;
  job.output = Noise(OutputSize(job));
  jobs_.push_back(job);
}

}  // namespace sm4::gpu
