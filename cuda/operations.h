// The kinds of Job that a GPU treats differently.

#ifndef CUDA_OPERATIONS_H_
#define CUDA_OPERATIONS_H_

#include "sm4/job.h"

namespace sm4::gpu {

constexpr bool IsGcm(Op op) { return op == Op::kGcmSeal || op == Op::kGcmOpen; }

constexpr bool IsXts(Op op) {
  return op == Op::kXtsIeeeEncrypt || op == Op::kXtsIeeeDecrypt ||
         op == Op::kXtsGbEncrypt || op == Op::kXtsGbDecrypt;
}

// The text itself goes through the cipher, and not a counter.
constexpr bool IsBlockMode(Op op) {
  return IsXts(op) || op == Op::kCbcDecrypt || op == Op::kEcbDecrypt ||
         op == Op::kEcbEncrypt;
}

// Of the operations that a GPU supports, CTR alone may be either.
constexpr bool Encrypts(Op op) {
  return op == Op::kGcmSeal || op == Op::kXtsIeeeEncrypt ||
         op == Op::kXtsGbEncrypt || op == Op::kEcbEncrypt;
}
constexpr bool Decrypts(Op op) { return op != Op::kCtr && !Encrypts(op); }

// Whether any run of its blocks makes a Job too.
constexpr bool CanBeCut(Op op) { return !IsGcm(op) && !IsXts(op); }

inline bool IsInPlace(const Job& job) {
  return !job.input.empty() && job.input.data() == job.output.data();
}

inline bool StealsCiphertext(const Job& job) {
  return IsXts(job.op) && job.input.size() % kBlockBytes != 0;
}

}  // namespace sm4::gpu

#endif  // CUDA_OPERATIONS_H_
