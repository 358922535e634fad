// Ciphertext that is written as hex or Base64.

#ifndef COMMON_FORMAT_CIPHERTEXT_TEXT_H_
#define COMMON_FORMAT_CIPHERTEXT_TEXT_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/bytes.h"
#include "common/base/status.h"

namespace sm4d {

// Numbered as in raw.proto, and stored by number. The default is binary, unless
// that looks like text, which is then refused. Wrapped text is one message,
// whatever it looks like.
enum class Encoding : uint8_t {
  kDefault,
  kHex,
  kBase64,
  kBinary,
  kWrappedHex,
  kWrappedBase64
};

constexpr bool IsText(Encoding encoding) {
  return encoding != Encoding::kDefault && encoding != Encoding::kBinary;
}

constexpr bool IsHex(Encoding encoding) {
  return encoding == Encoding::kHex || encoding == Encoding::kWrappedHex;
}

// How much of a message CheckCiphertextStart needs, unless there is less.
inline constexpr size_t kCiphertextStartBytes = 64;

// Refuses the start of a message, once decoded, if it shows that decrypting
// would give noise.
absl::Status CheckCiphertextStart(Bytes start, Encoding encoding);

// One message, in parts that are cut anywhere. Hex is in either case, and may
// start with 0x or \x. Base64 may be URL-safe, and may lack its padding. White
// space is passed over, but lines that may each be a message are refused.
class CiphertextDecoder {
 public:
  // A whole message is a multiple of `unit_bytes`. Zero stands for a mode whose
  // tag would show that several had been taken for one.
  // With `has_pkcs7`, the caller is to look at the lines' plaintext.
  CiphertextDecoder(Encoding encoding, size_t unit_bytes, bool has_pkcs7)
      : is_hex_(IsHex(encoding)),
        has_pkcs7_(has_pkcs7),
        unit_bytes_(encoding >= Encoding::kWrappedHex ? 0 : unit_bytes),
        may_be_hex_(encoding == Encoding::kBase64) {}

  // Appends to `bytes`.
  absl::Status Add(std::string_view text, bool is_last, std::string& bytes);

  // At most this many bytes come of `characters` more.
  uint64_t MostBytes(uint64_t characters) const;

  // If the text so far is wrapped at this many bytes, and its lines could be
  // messages; else zero. Only their plaintext can tell.
  size_t line_bytes() const;

 private:
  absl::Status TakeDigits(std::string_view digits);
  absl::Status CheckIsNotHex(std::string_view digits);
  bool CouldBeMessage(uint64_t digits) const;
  absl::Status NotEncoded(std::string_view text) const;

  bool is_hex_;
  bool has_pkcs7_;
  size_t unit_bytes_;
  // Of Base64: whether its digits so far are all hex, and how many show it.
  bool may_be_hex_;
  size_t hex_digits_ = 0;
  // Those that are not yet decoded.
  std::string digits_;
  bool has_decoded_ = false;
  bool is_padded_ = false;

  // In digits. Any white space ends a line, and lines with none are not
  // counted.
  uint64_t first_line_ = 0;
  uint64_t line_ = 0;
  bool has_line_ended_ = false;
  // Whether it is hex in short words, as `od` writes it.
  bool is_dump_ = false;
};

// Writes lower-case hex, or padded Base64, on one line.
class CiphertextEncoder {
 public:
  explicit CiphertextEncoder(Encoding encoding) : is_hex_(IsHex(encoding)) {}

  std::string Add(std::string_view bytes, bool is_last);

 private:
  bool is_hex_;
  std::string spare_;
};

// For text that holds several messages.
absl::Status SeveralValues(std::string_view evidence);

}  // namespace sm4d

#endif  // COMMON_FORMAT_CIPHERTEXT_TEXT_H_
