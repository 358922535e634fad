// Seals "abc" with SM4-GCM.

#include <sm4/backend.h>

#include <array>
#include <cstdio>
#include <vector>

int main() {
  const std::array<uint8_t, 16> key_bytes = {0x01, 0x23, 0x45, 0x67, 0x89, 0xab,
                                             0xcd, 0xef, 0xfe, 0xdc, 0xba, 0x98,
                                             0x76, 0x54, 0x32, 0x10};
  const std::array<uint8_t, 12> nonce = {0, 0, 0x12, 0x34, 0x56, 0x78,
                                         0, 0, 0,    0,    0xab, 0xcd};
  const std::array<uint8_t, 3> text = {'a', 'b', 'c'};

  const sm4::Key key(key_bytes);
  sm4::Job job = {
      .op = sm4::Op::kGcmSeal, .key = &key, .iv = nonce, .input = text};
  std::vector<uint8_t> sealed(sm4::OutputSize(job));
  job.output = sealed;
  sm4::Run({&job, 1});
  if (job.result != sm4::Result::kOk) return 1;

  for (const uint8_t byte : sealed) std::printf("%02x", byte);
  std::printf("\n");
}
