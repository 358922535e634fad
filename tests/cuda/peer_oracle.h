#ifndef TESTS_CUDA_PEER_ORACLE_H_
#define TESTS_CUDA_PEER_ORACLE_H_

#include <algorithm>
#include <vector>

#include "bench/peers/peer.h"

namespace sm4d::testing {

// By libgcrypt, or by OpenSSL for the XTS of GB/T 17964, which libgcrypt lacks.
// libgcrypt cannot seek, so it starts at the beginning of the keystream.
inline void RunOnPeer(sm4::Job& job) {
  const size_t skip = job.op == sm4::Op::kCtr ? job.offset : 0;
  std::vector<uint8_t> input(skip + job.input.size());
  std::vector<uint8_t> output(skip + job.output.size());
  std::ranges::copy(job.input, input.data() + skip);
  sm4::Job whole = job;
  whole.input = input;
  whole.output = output;
  whole.offset = 0;
  auto peer = peers::MakeLibgcrypt(job.op);
  if (peer == nullptr) peer = peers::MakeOpenSsl(job.op);
  peer->Run({&whole, 1});
  std::copy_n(output.data() + skip, job.output.size(), job.output.data());
  job.result = whole.result;
}

}  // namespace sm4d::testing

#endif  // TESTS_CUDA_PEER_ORACLE_H_
