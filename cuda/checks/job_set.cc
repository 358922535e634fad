#include "cuda/checks/job_set.h"

#include <algorithm>
#include <format>
#include <stdexcept>

#include "cuda/operations.h"
#include "cuda/resources.h"

namespace sm4::gpu::checks {
namespace {

// A block, read as a big-endian number.
using Element = unsigned __int128;

Element Multiply(Element a, Element b) {
  Element product = 0;
  for (int i = 127; i >= 0; --i) {
    product ^= (a >> i & 1) * b;
    b = b >> 1 ^ (b & 1) * (Element{0xe1} << 120);
  }
  return product;
}

Element Inverse(Element x) {
  Element power = Element{1} << 127;  // Ends as x^(2^128 - 2).
  for (int i = 0; i < 127; ++i) {
    power = Multiply(power, x);
    power = Multiply(power, power);
  }
  return power;
}

Element Read(std::span<const uint8_t> block) {
  Element x = 0;
  for (const uint8_t byte : block) x = x << 8 | byte;
  return x;
}

}  // namespace

JobSet::JobSet(std::span<const Spec> specs, const Oracle& oracle)
    : random_(specs.size()) {
  size_t end = kBlockBytes;
  const auto place = [&](size_t gap, size_t size) {
    const size_t at = RoundUp(end, kBlockBytes) + gap;
    end = at + size;
    return at;
  };
  for (const Spec& spec : specs) {
    Entry& entry = entries_.emplace_back(spec, MakeJob(spec, oracle));
    const size_t tag_room = spec.in_place ? kTagBytes : 0;
    entry.input_at = place(spec.input_gap, entry.job.input.size() + tag_room);
  }
  for (Entry& entry : entries_) {
    entry.output_at = entry.spec.in_place ? entry.input_at
                                          : place(entry.spec.output_gap,
                                                  entry.job.output.size());
  }

  const std::span<uint8_t> noise = Noise(end + kBlockBytes);
  before_.assign(noise.begin(), noise.end());
  for (const Entry& entry : entries_) {
    std::ranges::copy(entry.job.input, &before_[entry.input_at]);
  }
  after_ = before_;
  for (const Entry& entry : entries_) {
    std::ranges::copy(entry.job.output, &after_[entry.output_at]);
  }
}

std::span<uint8_t> JobSet::Noise(size_t size) {
  std::vector<uint8_t>& bytes = buffers_.emplace_back(size);
  uint64_t state = random_();
  for (uint8_t& byte : bytes) {
    state = state * 6364136223846793005 + 1;
    byte = state >> 56;
  }
  return bytes;
}

std::span<const uint8_t> JobSet::MakeIv(const Spec& spec,
                                        const Oracle& oracle) {
  if (!spec.blocks_to_wrap) {
    return Noise(IsGcm(spec.op) ? spec.gcm_iv_size : kBlockBytes);
  }
  const std::span<uint8_t> iv = Noise(kBlockBytes);
  Element value = Read(iv) | ~Element{0} >> (128 - 32 * spec.wrapping_words);
  value -= *spec.blocks_to_wrap - 1;
  if (spec.op != Op::kCtr) {
    // GCM hashes such an IV, so undo the hash of the counter that is wanted.
    const uint8_t zero[kBlockBytes] = {};
    Job h = {.key = &keys_[spec.key], .iv = zero, .input = zero, .output = iv};
    oracle(h);
    const Element inverse = Inverse(Read(h.output));
    value = Multiply(Multiply(value - 1, inverse) ^ 128, inverse);
  }
  for (size_t i = 0; i < kBlockBytes; ++i) iv[i] = value >> (120 - 8 * i);
  return iv;
}

const Key& JobSet::KeyAt(size_t index) {
  while (keys_.size() <= index) {
    keys_.emplace_back(Noise(kKeyBytes).first<kKeyBytes>());
  }
  return keys_[index];
}

Job JobSet::MakeJob(const Spec& spec, const Oracle& oracle) {
  Job job = {.op = IsGcm(spec.op) ? Op::kGcmSeal : spec.op,
             .key = &KeyAt(spec.key),
             .iv = MakeIv(spec, oracle),
             .aad = Noise(spec.aad_size),
             .input = Noise(spec.size),
             .offset = spec.offset,
             .tag_size = spec.tag_size};
  if (IsXts(job.op)) job.tweak_key = &KeyAt(spec.key + spec.tweak_key_distance);
  job.output = Noise(OutputSize(job));
  oracle(job);
  if (spec.op != Op::kGcmOpen) return job;

  const std::span<uint8_t> sealed = job.output;
  if (spec.forged_byte) sealed.rbegin()[*spec.forged_byte] ^= 0x10;
  job.op = Op::kGcmOpen;
  job.input = sealed;
  job.output = Noise(spec.size);
  oracle(job);
  if (job.result != Result::kOk) std::ranges::fill(job.output, 0);
  return job;
}

std::vector<Job> JobSet::JobsAt(uint8_t* base) const {
  std::vector<Job> jobs;
  for (const Entry& entry : entries_) {
    Job& job = jobs.emplace_back(entry.job);
    job.input = {base + entry.input_at, job.input.size()};
    job.output = {base + entry.output_at, job.output.size()};
    job.result = Result::kNotRun;
  }
  return jobs;
}

void JobSet::Verify(std::span<const Job> jobs,
                    std::span<const uint8_t> after) const {
  for (size_t i = 0; i < entries_.size(); ++i) {
    const auto& [spec, job, input_at, output_at] = entries_[i];
    const size_t right =
        std::ranges::mismatch(job.output, after.subspan(output_at)).in1 -
        job.output.begin();
    if (jobs[i].result == job.result && right == job.output.size()) continue;
    throw std::runtime_error(std::format(
        "job {} (operation {}, {} bytes) is right for {} bytes of {}, and its "
        "result is \"{}\" for \"{}\"",
        i, static_cast<int>(spec.op), spec.size, right, job.output.size(),
        Describe(jobs[i].result), Describe(job.result)));
  }
  if (!std::ranges::equal(after, after_)) {
    throw std::runtime_error("memory outside the outputs was changed");
  }
}

}  // namespace sm4::gpu::checks
