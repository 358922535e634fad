// The rules of the standard modes, for messages that have no header of ours.

#ifndef COMMON_FORMAT_RAW_CIPHER_H_
#define COMMON_FORMAT_RAW_CIPHER_H_

#include <cstdint>
#include <string>

#include "common/base/purpose.h"
#include "common/format/ciphertext_text.h"
#include "common/format/key_material.h"

namespace sm4d {

// Numbered as in raw.proto, and stored by number. The default is PKCS#7 where a
// mode takes only whole blocks, and else none.
enum class Padding : uint8_t { kDefault, kPkcs7, kNone, kZero };

// How a message is laid out. raw.proto describes the fields.
struct RawFormat {
  Padding padding = Padding::kDefault;
  Encoding encoding = Encoding::kDefault;
  uint32_t tag_length = 0;
  bool iv_prefix = false;
  uint32_t iv_length = 0;
};

struct RawKey {
  // A standard mode, which has the direction that is asked of it.
  Purpose purpose = Purpose::kCtr;
  KeyLease material;
};

// All that one message needs but its input. It borrows `iv` and `aad`. Its
// callers deal with the encoding, and with an IV in front, which they put in
// `iv` before they go on to the rest.
struct RawCipher {
  // Refuses a parameter that the mode lacks, or would ignore. It comes first.
  absl::Status CheckParameters() const;
  // Whether the mode takes a whole message of this size.
  absl::Status CheckSize(uint64_t input_bytes) const;
  // Refuses a plaintext that its padding could not be told from.
  absl::Status CheckLastByte(uint8_t last) const;

  // The size of the IV in front, or zero.
  size_t prefix_bytes() const;
  absl::Status TooShortForPrefix() const;
  CiphertextDecoder MakeDecoder() const;

  // With any padding still in it.
  size_t OutputBytes(size_t input_bytes) const;
  // Its output is the start of `room`, which it takes from there. Plaintext
  // that is to be padded is copied there first.
  sm4::Job MakeJob(Bytes input, MutableBytes& room) const;
  // The output of a Job that has run, less any padding.
  absl::StatusOr<Bytes> ResultOf(const sm4::Job& job) const;

  // For a part of whole blocks that more will follow.
  RawCipher ForEarlyPart() const;
  // The IV of the part after that of `job`, in a mode that chains. Unless the
  // mode is_serial(), the Job need not have run.
  static std::string NextIv(const sm4::Job& job);
  // Refuses the plaintext of a message's first part if each of its lines was
  // padded by itself. `line_bytes` is the CiphertextDecoder's.
  absl::Status CheckIsOneValue(Bytes plaintext, size_t line_bytes) const;

  const PurposeTraits& mode() const { return TraitsOf(key.purpose); }
  bool encrypts() const { return direction == Direction::kEncrypt; }
  Padding padding() const;
  bool is_padded() const { return padding() != Padding::kNone; }
  size_t tag_bytes() const {
    return format.tag_length != 0 ? format.tag_length : mode().tag_bytes;
  }
  // Whether a part must wait for the output of the one before.
  bool is_serial() const;

  Direction direction = Direction::kEncrypt;
  RawKey key;
  Bytes iv;
  Bytes aad;
  uint64_t offset = 0;
  RawFormat format;
};

}  // namespace sm4d

#endif  // COMMON_FORMAT_RAW_CIPHER_H_
