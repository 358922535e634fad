// A Job that owns its bytes, and its right answer from other libraries.

#ifndef TESTS_CPU_MESSAGE_H_
#define TESTS_CPU_MESSAGE_H_

#include <optional>

#include "sm4/backend.h"
#include "tests/support/bytes.h"

namespace sm4d::testing {

using sm4::Op;

inline constexpr Op kAllOps[] = {Op::kCtr,
                                 Op::kGcmSeal,
                                 Op::kGcmOpen,
                                 Op::kDerivedGcmSeal,
                                 Op::kDerivedGcmOpen,
                                 Op::kCcmSeal,
                                 Op::kCcmOpen,
                                 Op::kCmac,
                                 Op::kXtsIeeeEncrypt,
                                 Op::kXtsIeeeDecrypt,
                                 Op::kXtsGbEncrypt,
                                 Op::kXtsGbDecrypt,
                                 Op::kCbcDecrypt,
                                 Op::kEcbDecrypt,
                                 Op::kEcbEncrypt,
                                 Op::kCbcEncrypt,
                                 Op::kCfbEncrypt,
                                 Op::kCfbDecrypt,
                                 Op::kOfb,
                                 Op::kHmacSm3,
                                 Op::kSivSeal,
                                 Op::kSivOpen,
                                 Op::kFf1Encrypt,
                                 Op::kFf1Decrypt};

struct Message {
  Op op = Op::kCtr;
  // For XTS and SIV, both halves.
  Buffer key;
  Buffer iv;
  Buffer aad;
  Buffer input;
  Buffer derivation;
  uint64_t offset = 0;
  uint8_t tag_size = 16;
  uint16_t radix = 10;
  bool expand_key = false;
};

// The keys of a Message, which must outlive the Jobs made from it.
class Keys {
 public:
  explicit Keys(const Message& message, std::pmr::memory_resource* memory =
                                            std::pmr::new_delete_resource());

  // The output is left empty.
  sm4::Job MakeJob(const Message& message) const;

 private:
  sm4::Key key_;
  sm4::Key tweak_key_;
  sm4::HmacKey hmac_key_;
};

// The operation that seals what `op` opens, if it opens anything.
std::optional<Op> SealerOf(Op op);

inline bool TakesWholeBlocks(Op op) {
  return op >= Op::kCbcDecrypt && op <= Op::kCbcEncrypt;
}

// A valid message with about `size` bytes of text: the nearest size that the
// mode takes. Sealed input comes from another library.
Message SeededMessage(Op op, size_t size, uint64_t seed, size_t aad_size = 13);

// What libgcrypt gives or, for HMAC and the GB form of XTS, OpenSSL. FF1 is the
// standard's text on OpenSSL's numbers; the Java tests compare with
// BouncyCastle.
Buffer Expected(const Message& message);

struct Outcome {
  sm4::Result result;
  Buffer output;
};

Outcome RunAlone(const sm4::Backend& backend, const Message& message);

// The output in hex, or why there is none.
std::string HexOutput(const sm4::Backend& backend, const Message& message);

}  // namespace sm4d::testing

#endif  // TESTS_CPU_MESSAGE_H_
