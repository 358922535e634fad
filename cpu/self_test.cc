// Known answers for each path through a kernel: loose blocks, chains,
// strides, lanes, GHASH, SM3 and XTS's tweaks.

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "sm4/backend.h"

namespace sm4 {
namespace {

struct KnownAnswer {
  Op op;
  std::optional<Op> inverse;
  size_t iv_bytes;
  size_t text_bytes;
  // FNV-1a of the output, as OpenSSL computes that output.
  uint64_t digest;
};

constexpr KnownAnswer kKnownAnswers[] = {
    {Op::kGcmSeal, Op::kGcmOpen, 12, 6001, 0x3425c0eee302f6aa},
    {Op::kDerivedGcmSeal, Op::kDerivedGcmOpen, 12, 70, 0x1332fcd4d001946f},
    {Op::kCtr, Op::kCtr, 16, 4001, 0xe2cea0cc67b1f244},
    {Op::kXtsIeeeEncrypt, Op::kXtsIeeeDecrypt, 16, 3104, 0x6efeced4b886af91},
    {Op::kXtsGbEncrypt, Op::kXtsGbDecrypt, 16, 3104, 0xfd7434be5d898ead},
    {Op::kCbcEncrypt, Op::kCbcDecrypt, 16, 80, 0xd271077d594597fc},
    {Op::kHmacSm3, std::nullopt, 0, 70, 0x909821e342cad2df},
};

constexpr std::array<uint8_t, kKeyBytes> kKey = {
    0x01, 0x23, 0x45, 0x67, 0x89, 0xab, 0xcd, 0xef,
    0xfe, 0xdc, 0xba, 0x98, 0x76, 0x54, 0x32, 0x10};

uint64_t Digest(std::span<const uint8_t> bytes) {
  uint64_t digest = 0xcbf29ce484222325;
  for (const uint8_t byte : bytes) digest = (digest ^ byte) * 0x100000001b3;
  return digest;
}

// Runs `copies` of the case in one batch, forward and then back in place.
bool Passes(const Backend& backend, const KnownAnswer& answer, const Key& key,
            size_t copies) {
  std::vector<uint8_t> text(answer.text_bytes);
  for (size_t i = 0; i < text.size(); ++i) text[i] = i % 251;
  std::array<uint8_t, kKeyBytes> reversed = kKey;
  std::ranges::reverse(reversed);
  const Key tweak_key(reversed);
  const HmacKey hmac_key(kKey);

  std::vector<Job> jobs(copies, {.op = answer.op,
                                 .key = &key,
                                 .iv = {text.data(), answer.iv_bytes},
                                 .aad = {text.data(), 20},
                                 .input = text,
                                 .derivation = {text.data(), kBlockBytes},
                                 .tweak_key = &tweak_key,
                                 .hmac_key = &hmac_key});
  const size_t size = OutputSize(jobs[0]);
  std::vector<uint8_t> outputs(copies * size);
  for (size_t i = 0; i < copies; ++i) {
    jobs[i].output = {&outputs[i * size], size};
  }

  Run(backend, jobs);
  for (Job& job : jobs) {
    if (job.result != Result::kOk || Digest(job.output) != answer.digest) {
      return false;
    }
    if (!answer.inverse) continue;
    job.op = *answer.inverse;
    job.input = job.output;
    job.output = job.output.first(text.size());
  }
  if (!answer.inverse) return true;
  Run(backend, jobs);
  return std::ranges::all_of(jobs, [&](const Job& job) {
    return job.result == Result::kOk && std::ranges::equal(job.output, text);
  });
}

}  // namespace

bool PassesSelfTest(const Backend& backend) {
  return std::ranges::all_of(kKnownAnswers, [&](const KnownAnswer& answer) {
    // Seventeen short Jobs fill the lanes and leave one to run alone.
    return Passes(backend, answer, Key(kKey), 17) &&
           Passes(backend, answer, Key::Expanded(kKey), 1);
  });
}

}  // namespace sm4
