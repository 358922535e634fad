#include "bench/workload.h"

#include <openssl/rand.h>

#include <algorithm>
#include <stdexcept>

#include "sm4/backend.h"

namespace sm4d::bench {

using sm4::Op;

std::vector<uint8_t> RandomBytes(size_t size) {
  std::vector<uint8_t> bytes(size);
  if (RAND_bytes_ex(nullptr, bytes.data(), size, 0) != 1) {
    throw std::runtime_error("OpenSSL gave no random bytes");
  }
  return bytes;
}

Workload::Workload(const Shape& shape)
    : shape_(shape),
      key_bytes_(RandomBytes(16 * (shape.messages + 1))),
      ivs_(RandomBytes(16 * shape.messages)) {
  const bool gcm = shape.op == Op::kGcmSeal || shape.op == Op::kGcmOpen;
  const bool aead = gcm || shape.op == Op::kCcmSeal;
  const bool xts =
      shape.op == Op::kXtsIeeeEncrypt || shape.op == Op::kXtsGbEncrypt;
  const size_t sealed_bytes = shape.bytes + (aead ? sm4::kTagBytes : 0);
  input_ = RandomBytes(shape.messages * sealed_bytes);
  output_.resize(input_.size());

  if (shape.new_keys) {
    RemakeKeys();
  } else {
    keys_.push_back(sm4::Key::Expanded(std::span(key_bytes_).first<16>()));
    keys_.push_back(sm4::Key::Expanded(std::span(key_bytes_).last<16>()));
  }
  for (size_t i = 0; i < shape.messages; ++i) {
    jobs_.push_back({.op = gcm ? Op::kGcmSeal : shape.op,
                     .key = &keys_[shape.new_keys ? i : 0],
                     .iv = {&ivs_[16 * i], aead ? 12u : 16u},
                     .input = {&input_[i * sealed_bytes], shape.bytes},
                     .output = {&output_[i * sealed_bytes], sealed_bytes},
                     .tweak_key = xts ? &keys_[1] : nullptr});
  }

  if (shape.op == Op::kGcmOpen) {
    sm4::Run(jobs_);
    std::ranges::copy(TakeOutput(), input_.begin());
    for (sm4::Job& job : jobs_) {
      job.op = Op::kGcmOpen;
      job.input = {job.input.data(), sealed_bytes};
      job.output = job.output.first(shape.bytes);
    }
  }
}

void Workload::RemakeKeys() {
  if (!shape_.new_keys) return;
  keys_.clear();  // Keeps its memory, so the Jobs' pointers hold.
  for (size_t i = 0; i < shape_.messages; ++i) {
    keys_.emplace_back(std::span(key_bytes_).subspan(16 * i).first<16>());
  }
}

std::vector<uint8_t> Workload::TakeOutput() {
  for (const sm4::Job& job : jobs_) {
    if (job.result != sm4::Result::kOk) {
      throw std::runtime_error(std::string(sm4::Describe(job.result)));
    }
  }
  std::vector<uint8_t> taken = output_;
  std::ranges::fill(output_, 0);
  return taken;
}

}  // namespace sm4d::bench
