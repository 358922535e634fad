// Runs one Job between two marks, for estimate.py to trace under qemu:
//
//   arm_trace BACKEND ecb|ctr|gcm BYTES

#include <array>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "bench/arm/twelve_blocks.h"

extern "C" [[gnu::noinline]] void TraceMark() { asm volatile(""); }

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const sm4::Backend* found = sm4::FindBackend(argv[1]);
  const sm4::Backend& twelve = sm4d::bench::TwelveBlockBackend();
  if (found == nullptr && argv[1] != twelve.name) return 2;
  const std::string_view mode = argv[2];

  const std::array<uint8_t, 16> bytes = {1, 2, 3};
  const sm4::Key key = sm4::Key::Expanded(bytes);
  std::vector<uint8_t> input(std::strtoul(argv[3], nullptr, 10));
  sm4::Job job = {.op = mode == "gcm"   ? sm4::Op::kGcmSeal
                        : mode == "ctr" ? sm4::Op::kCtr
                                        : sm4::Op::kEcbEncrypt,
                  .key = &key,
                  .iv = std::span(bytes).first(mode == "gcm" ? 12 : 16),
                  .input = input};
  std::vector<uint8_t> output(sm4::OutputSize(job));
  std::vector<uint8_t> expected(output.size());
  job.output = expected;
  sm4::Run({&job, 1});

  job.output = output;
  TraceMark();
  sm4::Run(found != nullptr ? *found : twelve, {&job, 1});
  TraceMark();
  return job.result == sm4::Result::kOk && output == expected ? 0 : 1;
}
