// The unit of work: one message under one key.

#ifndef SM4_JOB_H_
#define SM4_JOB_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "sm4/hmac_key.h"
#include "sm4/key.h"

namespace sm4 {

inline constexpr size_t kTagBytes = 16;
inline constexpr size_t kGcmNonceBytes = 12;
inline constexpr uint64_t kMaxGcmBytes = (uint64_t{1} << 36) - 32;
inline constexpr uint64_t kMaxXtsBytes = uint64_t{1} << 24;
inline constexpr size_t kMaxFf1Numerals = 256;

// A sealed message is its ciphertext, then its tag. Except for sealing, opening
// and the MACs, the output is as long as the input.
enum class Op : uint8_t {
  // Encrypts and decrypts. `iv` is a 16-byte big-endian counter.
  kCtr,
  // `iv` has any length but zero; 12 bytes is the fastest.
  kGcmSeal,
  kGcmOpen,
  // GCM under the subkey CMAC(key, derivation).
  kDerivedGcmSeal,
  kDerivedGcmOpen,
  // `iv` has 7 to 13 bytes. A longer one leaves fewer for the message length.
  kCcmSeal,
  kCcmOpen,
  // The output is the tag of the input.
  kCmac,
  // One data unit of 16 bytes or more, with ciphertext stealing, by IEEE 1619
  // or GB/T 17964-2021. `iv` is the 16-byte tweak.
  kXtsIeeeEncrypt,
  kXtsIeeeDecrypt,
  kXtsGbEncrypt,
  kXtsGbDecrypt,
  // Whole blocks; no padding is added or removed. CBC takes a 16-byte `iv`.
  kCbcDecrypt,
  kEcbDecrypt,
  kEcbEncrypt,
  kCbcEncrypt,
  // Any length, with 128-bit feedback. `iv` has 16 bytes. OFB also decrypts.
  kCfbEncrypt,
  kCfbDecrypt,
  kOfb,
  // The output is the start of the input's MAC under `hmac_key`.
  kHmacSm3,
  // RFC 5297, with `aad` as its one string. It has no IV, so equal messages
  // seal alike. Its 16-byte tag comes first.
  kSivSeal,
  kSivOpen,
  // NIST SP 800-38G Rev. 1, with `aad` as the tweak. The text is numerals below
  // `radix`, each a uint16_t. They must have 1,000,000 possible values or more.
  kFf1Encrypt,
  kFf1Decrypt,
};

enum class Result : uint8_t {
  kNotRun,
  kOk,
  // The output has been zeroed.
  kAuthenticationFailed,
  // For all that follow, the output is untouched.
  kUnknownOp,
  kMissingKey,
  kEqualXtsKeys,
  kBadIvSize,
  kBadTagSize,
  kBadDerivationSize,
  kInputTooShort,
  kInputTooLong,
  kPartialBlock,
  kBadOutputSize,
  kOverlappingBuffers,
  // Only from a Stream.
  kOutOfOrder,
  kBadRadix,
  kBadNumeral,
  kDomainTooSmall,
};

// A phrase that names the cause, for an error message.
std::string_view Describe(Result result);

// A Job borrows all that it points to. Its input and output start at the same
// address or do not overlap, and neither needs any alignment. Fields that an
// operation does not use are ignored.
struct Job {
  Op op = Op::kCtr;
  const Key* key = nullptr;
  std::span<const uint8_t> iv;
  std::span<const uint8_t> aad;
  std::span<const uint8_t> input;
  // Exactly OutputSize(job) bytes.
  std::span<uint8_t> output;

  // Derived GCM: one block.
  std::span<const uint8_t> derivation;
  // XTS and SIV: the second half of the key. For XTS the halves must differ.
  const Key* tweak_key = nullptr;
  const HmacKey* hmac_key = nullptr;
  // CTR: how many bytes into the keystream the input starts.
  uint64_t offset = 0;
  // CCM: unless this is null, the tag is here, and not after the ciphertext.
  uint8_t* detached_tag = nullptr;
  // GCM: 12 to 16. CCM: an even number from 4 to 16. CMAC: 4 to 16. HMAC: 1
  // to 32.
  uint8_t tag_size = kTagBytes;
  // XTS: for data that another program has written under such a key.
  bool allow_equal_xts_keys = false;
  uint16_t radix = 10;

  Result result = Result::kNotRun;
};

// Zero for a sealed input that is shorter than a tag.
size_t OutputSize(const Job& job);

// Returns kOk if the Job is well formed, and otherwise what is wrong with it.
Result Validate(const Job& job);

}  // namespace sm4

#endif  // SM4_JOB_H_
