#include "sm4/job.h"

#include <algorithm>

#include "cpu/modes/modes.h"

namespace sm4 {
namespace {

bool Opens(Op op) {
  return op == Op::kGcmOpen || op == Op::kDerivedGcmOpen || op == Op::kCcmOpen;
}

// Of a Job that seals or opens.
size_t PlaintextSize(const Job& job) {
  return Seals(job.op) ? job.input.size() : OutputSize(job);
}

Result ValidateGcm(const Job& job) {
  if (job.iv.empty()) return Result::kBadIvSize;
  if (job.tag_size < 12 || job.tag_size > 16) return Result::kBadTagSize;
  if (Derives(job.op) && job.derivation.size() != kBlockBytes) {
    return Result::kBadDerivationSize;
  }
  return PlaintextSize(job) > kMaxGcmBytes ? Result::kInputTooLong
                                           : Result::kOk;
}

Result ValidateCcm(const Job& job) {
  if (job.iv.size() < 7 || job.iv.size() > 13) return Result::kBadIvSize;
  if (job.tag_size < 4 || job.tag_size > 16 || job.tag_size % 2 != 0) {
    return Result::kBadTagSize;
  }
  const size_t length_bits = 8 * (15 - job.iv.size());
  const bool fits = length_bits == 64 || PlaintextSize(job) >> length_bits == 0;
  return fits ? Result::kOk : Result::kInputTooLong;
}

Result ValidateXts(const Job& job) {
  if (job.tweak_key == nullptr) return Result::kMissingKey;
  if (job.iv.size() != kBlockBytes) return Result::kBadIvSize;
  if (job.input.size() < kBlockBytes) return Result::kInputTooShort;
  if (job.input.size() > kMaxXtsBytes) return Result::kInputTooLong;
  if (job.allow_equal_xts_keys) return Result::kOk;
  return Equal(Read<Block>(job.key->bytes().data()),
               Read<Block>(job.tweak_key->bytes().data()))
             ? Result::kEqualXtsKeys
             : Result::kOk;
}

Result ValidateForMode(const Job& job) {
  switch (job.op) {
    case Op::kCtr:
    case Op::kCfbEncrypt:
    case Op::kCfbDecrypt:
    case Op::kOfb:
      return job.iv.size() == kBlockBytes ? Result::kOk : Result::kBadIvSize;
    case Op::kGcmSeal:
    case Op::kGcmOpen:
    case Op::kDerivedGcmSeal:
    case Op::kDerivedGcmOpen:
      return ValidateGcm(job);
    case Op::kCcmSeal:
    case Op::kCcmOpen:
      return ValidateCcm(job);
    case Op::kHmacSm3:
      return job.tag_size >= 1 && job.tag_size <= kHmacBytes
                 ? Result::kOk
                 : Result::kBadTagSize;
    case Op::kSivSeal:
    case Op::kSivOpen:
      if (job.tweak_key == nullptr) return Result::kMissingKey;
      return job.op == Op::kSivOpen && job.input.size() < kTagBytes
                 ? Result::kInputTooShort
                 : Result::kOk;
    case Op::kFf1Encrypt:
    case Op::kFf1Decrypt:
      return ValidateFf1(job);
    case Op::kCmac:
      return job.tag_size >= 4 && job.tag_size <= 16 ? Result::kOk
                                                     : Result::kBadTagSize;
    case Op::kXtsIeeeEncrypt:
    case Op::kXtsIeeeDecrypt:
    case Op::kXtsGbEncrypt:
    case Op::kXtsGbDecrypt:
      return ValidateXts(job);
    case Op::kCbcEncrypt:
    case Op::kCbcDecrypt:
      if (job.iv.size() != kBlockBytes) return Result::kBadIvSize;
      [[fallthrough]];
    case Op::kEcbDecrypt:
    case Op::kEcbEncrypt:
      return job.input.size() % kBlockBytes == 0 ? Result::kOk
                                                 : Result::kPartialBlock;
  }
  return Result::kUnknownOp;
}

}  // namespace

size_t OutputSize(const Job& job) {
  const size_t size = job.input.size();
  if (job.op == Op::kCmac || job.op == Op::kHmacSm3) return job.tag_size;
  if (job.op == Op::kSivSeal) return size + kTagBytes;
  if (job.op == Op::kSivOpen) return size - std::min(size, kTagBytes);
  if (IsDetached(job)) return size;
  if (Seals(job.op)) return size + job.tag_size;
  return Opens(job.op) ? size - std::min<size_t>(size, job.tag_size) : size;
}

Result Validate(const Job& job) {
  if (job.op == Op::kHmacSm3 ? job.hmac_key == nullptr : job.key == nullptr) {
    return Result::kMissingKey;
  }
  if (const Result result = ValidateForMode(job); result != Result::kOk) {
    return result;
  }
  if (Opens(job.op) && !IsDetached(job) && job.input.size() < job.tag_size) {
    return Result::kInputTooShort;
  }
  if (job.output.size() != OutputSize(job)) return Result::kBadOutputSize;
  return OverlapPartly(job.input, job.output) ? Result::kOverlappingBuffers
                                              : Result::kOk;
}

std::string_view Describe(Result result) {
  switch (result) {
    case Result::kNotRun:
      return "the job did not run";
    case Result::kOk:
      return "ok";
    case Result::kAuthenticationFailed:
      return "the tag does not match";
    case Result::kUnknownOp:
      return "the operation is unknown, or cannot be done in parts";
    case Result::kMissingKey:
      return "a key is missing";
    case Result::kEqualXtsKeys:
      return "the two halves of the XTS key are equal";
    case Result::kBadIvSize:
      return "the IV has a size that the mode does not take";
    case Result::kBadTagSize:
      return "the tag has a size that the mode does not take";
    case Result::kBadDerivationSize:
      return "the subkey's derivation is not 16 bytes";
    case Result::kInputTooShort:
      return "the input is shorter than its tag, or than one XTS block";
    case Result::kInputTooLong:
      return "the input is longer than the mode allows";
    case Result::kPartialBlock:
      return "the input is not a whole number of 16-byte blocks";
    case Result::kBadOutputSize:
      return "the output has the wrong size";
    case Result::kOverlappingBuffers:
      return "the input and output overlap without starting together";
    case Result::kOutOfOrder:
      return "the call does not fit the stream's mode, or its last call";
    case Result::kBadRadix:
      return "the radix is less than 2";
    case Result::kBadNumeral:
      return "the input is not numerals below the radix, of two bytes each";
    case Result::kDomainTooSmall:
      return "the input has fewer than 1,000,000 possible values";
  }
  return "the result is unknown";
}

}  // namespace sm4
