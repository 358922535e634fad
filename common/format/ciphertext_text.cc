#include "common/format/ciphertext_text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include <algorithm>

#include "common/base/typing.h"

namespace sm4d {
namespace {

constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";
constexpr std::string_view kEndings = "=\r\n";
constexpr std::string_view kSpaces = " \t\r\n\v\f";
// Input is taken for another encoding when the odds of a ciphertext looking so
// are below 2^-33, or one in 10^10. These are the bits that each character
// adds.
constexpr double kTellingBits = 33;
constexpr double kHexBits = 3.2;
constexpr double kBase64Bits = 1.8;
constexpr double kEndingBits = 6.4;
constexpr double kHexInBase64Bits = 1.55;
constexpr size_t kLongestDumpWord = 8;

std::string_view WithoutMark(std::string_view text) {
  return text.substr(text.starts_with(kUtf8Mark) ? kUtf8Mark.size() : 0);
}

std::string TakeAllBut(size_t last, std::string& text) {
  std::string taken = text.substr(0, text.size() - last);
  text.erase(0, taken.size());
  return taken;
}

bool HasHexPrefix(std::string_view text) {
  return text.starts_with("0x") || text.starts_with("0X") ||
         text.starts_with("\\x");
}

bool IsHexText(char c) {
  return absl::ascii_isxdigit(c) || absl::ascii_isspace(c);
}

bool IsBase64Text(char c) {
  return absl::ascii_isalnum(c) || absl::ascii_isspace(c) ||
         std::string_view("+/-_=").find(c) != std::string_view::npos;
}

// The widths at which xxd, basenc, base64, OpenSSL and mail wrap their lines.
// Hex of 64 digits is left out: more often it is a value of two blocks.
bool IsUsualWidth(uint64_t digits, bool is_hex) {
  return digits == 60 || digits == 72 || digits == 76 ||
         (digits == 64 && !is_hex);
}

}  // namespace

absl::Status SeveralValues(std::string_view evidence) {
  return Error(
      Code::kInvalidArgument,
      "it seems to hold several values, since {}; decrypt each by itself, as a "
      "client's batch call does, or if it is one, give the encoding as "
      "wrapped-hex or wrapped-base64",
      evidence);
}

absl::Status CheckCiphertextStart(Bytes start, Encoding encoding) {
  std::string_view text = AsText(start).substr(0, kCiphertextStartBytes);
  if (text.starts_with("Salted__")) {
    return Error(Code::kInvalidArgument,
                 "the input starts with Salted__, the header that `openssl "
                 "enc` writes when it "
                 "has a password; take off those 16 bytes, and use the key and "
                 "IV that `openssl "
                 "enc -d -P` prints for it");
  }
  if (encoding != Encoding::kDefault) return absl::OkStatus();
  std::string bare(WithoutMark(text));
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    std::erase(bare.erase(0, 2), '\0');
  }
  std::erase(bare, '"');
  if (HasHexPrefix(bare)) bare.erase(0, 2);
  const bool is_hex = std::ranges::all_of(bare, IsHexText);
  const size_t body = bare.find_last_not_of(kEndings) + 1;
  const double bits =
      static_cast<double>(body) * (is_hex ? kHexBits : kBase64Bits) +
      static_cast<double>(bare.size() - body) * kEndingBits;
  if (bits < kTellingBits || !std::ranges::all_of(bare, IsBase64Text)) {
    return absl::OkStatus();
  }
  return Error(Code::kInvalidArgument,
               "the input looks like {} text; give the encoding as {}, or as "
               "binary if these are "
               "the ciphertext's own bytes",
               is_hex ? "hex" : "Base64", is_hex ? "hex" : "base64");
}

absl::Status CiphertextDecoder::Add(std::string_view text, bool is_last,
                                    std::string& bytes) {
  if (first_line_ == 0 && line_ == 0) text = WithoutMark(text);
  for (std::string_view rest = text; !rest.empty();) {
    const size_t count =
        std::ranges::find_if(rest, absl::ascii_isspace) - rest.begin();
    if (count > 0) SM4D_RETURN_IF_ERROR(TakeDigits(rest.substr(0, count)));
    rest.remove_prefix(count);
    const std::string_view space =
        rest.substr(0, rest.find_first_not_of(kSpaces));
    if (line_ > 0 && !space.empty() && !std::exchange(has_line_ended_, true)) {
      is_dump_ |= is_hex_ && first_line_ == 0 && line_ <= kLongestDumpWord &&
                  space.front() == ' ';
    }
    rest.remove_prefix(space.size());
  }
  if (is_last && !has_pkcs7_ && !is_padded_ && line_bytes() > 0 &&
      line_ == first_line_) {
    return SeveralValues("its lines all have the same length");
  }

  if (is_hex_ && !has_decoded_ && HasHexPrefix(digits_)) {
    digits_.erase(0, 2);
    has_decoded_ = true;
  }
  const size_t spare = is_last ? 0 : digits_.size() % (is_hex_ ? 2 : 4);
  std::string ready = TakeAllBut(spare, digits_);
  has_decoded_ |= !ready.empty();
  std::optional<std::string> decoded;
  if (is_hex_) {
    decoded = FromHex(ready);
  } else {
    std::ranges::replace(ready, '-', '+');
    std::ranges::replace(ready, '_', '/');
    // Abseil would take a dot for padding.
    if (ready.find('.') != std::string::npos ||
        !absl::Base64Unescape(ready, &decoded.emplace())) {
      decoded.reset();
    }
  }
  if (!decoded) return NotEncoded(text);
  bytes += *decoded;
  return absl::OkStatus();
}

absl::Status CiphertextDecoder::TakeDigits(std::string_view digits) {
  if (!is_hex_) {
    const size_t padding = is_padded_ ? 0 : digits.find('=');
    if (digits.find_first_not_of('=', padding) != std::string_view::npos) {
      return Error(Code::kInvalidArgument,
                   "its Base64 goes on after \"=\", so it holds several "
                   "values; decrypt each by "
                   "itself, as a client's batch call does");
    }
    is_padded_ = padding != std::string_view::npos;
  }
  SM4D_RETURN_IF_ERROR(CheckIsNotHex(digits));
  digits_ += digits;

  const bool begins_line = std::exchange(has_line_ended_, false);
  const uint64_t last_line = line_;
  if (begins_line && first_line_ == 0) first_line_ = line_;
  line_ = (begins_line ? 0 : line_) + digits.size();
  if (first_line_ == 0 || is_dump_ || !CouldBeMessage(first_line_)) {
    return absl::OkStatus();
  }
  if (!IsUsualWidth(first_line_, is_hex_)) {
    return SeveralValues("its first line could be a whole one");
  }
  if (line_ > first_line_ || (begins_line && last_line < first_line_)) {
    return SeveralValues("its lines differ in length");
  }
  return absl::OkStatus();
}

absl::Status CiphertextDecoder::CheckIsNotHex(std::string_view digits) {
  for (size_t i = 0; may_be_hex_ && i < digits.size(); ++i) {
    may_be_hex_ = absl::ascii_isxdigit(digits[i]) || digits[i] == 'x';
    // A run of A is an IV of zeros.
    hex_digits_ += may_be_hex_ && digits[i] != 'A' ? 1 : 0;
    if (static_cast<double>(hex_digits_) * kHexInBase64Bits >= kTellingBits) {
      return Error(Code::kInvalidArgument,
                   "the input looks like hex text; give the encoding as hex, "
                   "or as wrapped-base64 if it is Base64");
    }
  }
  return absl::OkStatus();
}

// With or without the 0x of hex, and the padding of Base64.
bool CiphertextDecoder::CouldBeMessage(uint64_t digits) const {
  if (unit_bytes_ == 0) return false;
  if (is_hex_) return digits % 2 == 0 && digits / 2 % unit_bytes_ <= 1;
  return digits % 4 != 1 && digits * 3 / 4 % unit_bytes_ == 0;
}

uint64_t CiphertextDecoder::MostBytes(uint64_t characters) const {
  characters += digits_.size();
  return is_hex_ ? (characters + 1) / 2 : (3 * characters + 3) / 4;
}

size_t CiphertextDecoder::line_bytes() const {
  if (first_line_ == 0 || is_dump_ || !CouldBeMessage(first_line_)) return 0;
  return is_hex_ ? first_line_ / 2 : first_line_ * 3 / 4;
}

absl::Status CiphertextDecoder::NotEncoded(std::string_view text) const {
  return Error(Code::kInvalidArgument,
               "it is not {}, or is cut short; check --encoding{}",
               is_hex_ ? "hex" : "Base64", PunctuationHint(text));
}

std::string CiphertextEncoder::Add(std::string_view bytes, bool is_last) {
  if (is_hex_) return Hex(AsBytes(bytes));
  spare_ += bytes;
  return absl::Base64Escape(
      TakeAllBut(is_last ? 0 : spare_.size() % 3, spare_));
}

}  // namespace sm4d
