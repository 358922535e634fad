// The rules of the standard modes, for messages that have no header of ours.

#ifndef COMMON_FORMAT_RAW_CIPHER_H_
#define COMMON_FORMAT_RAW_CIPHER_H_

#include <cstdint>

#include "common/base/purpose.h"
#include "common/format/key_material.h"

namespace sm4d {

// Numbered as in raw.proto. The default is PKCS#7 where a mode has padding.
enum class Padding : uint8_t { kDefault, kPkcs7, kNone };

struct RawKey {
  // A standard mode, which has the direction that is asked of it.
  Purpose purpose = Purpose::kCtr;
  KeyLease material;
};

// All that one message needs but its input. It borrows `iv` and `aad`.
struct RawCipher {
  // Refuses a parameter that the mode lacks, or would ignore.
  absl::Status CheckParameters() const;
  // Whether the mode takes a whole message of this size.
  absl::Status CheckSize(uint64_t input_bytes) const;

  // With any padding still in it.
  size_t OutputBytes(size_t input_bytes) const;
  // Its output is the start of `room`, which it takes from there.
  sm4::Job MakeJob(Bytes input, MutableBytes& room) const;
  // The output of a Job that has run, less any padding.
  absl::StatusOr<Bytes> ResultOf(const sm4::Job& job) const;

  const PurposeTraits& mode() const { return TraitsOf(key.purpose); }
  bool is_padded() const {
    return mode().takes_whole_blocks && padding != Padding::kNone;
  }

  Direction direction = Direction::kEncrypt;
  RawKey key;
  Bytes iv;
  Bytes aad;
  uint64_t offset = 0;
  Padding padding = Padding::kDefault;
};

}  // namespace sm4d

#endif  // COMMON_FORMAT_RAW_CIPHER_H_
