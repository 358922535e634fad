#include "common/format/ciphertext_text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include <algorithm>

#include "common/base/typing.h"

namespace sm4d {
namespace {

constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";
constexpr std::string_view kSpaces = " \t\r\n\v\f";
// One block in Base64. Fewer than one ciphertext in 10^12 starts with so many.
constexpr size_t kTellingDigits = 22;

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
      "client's batch call does, or if it is one, put it on one line",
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
  text = WithoutMark(text);
  if (HasHexPrefix(text)) text.remove_prefix(2);
  if (text.size() < kTellingDigits ||
      !std::ranges::all_of(text, IsBase64Text)) {
    return absl::OkStatus();
  }
  const bool is_hex = std::ranges::all_of(text, IsHexText);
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
    has_space_ |= line_ > 0 && !space.empty();
    has_line_ended_ |=
        line_ > 0 && space.find_first_of("\r\n") != std::string_view::npos;
    rest.remove_prefix(space.size());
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
  digits_ += digits;

  const bool begins_line = std::exchange(has_line_ended_, false);
  is_dump_ |= first_line_ == 0 && has_space_ && !begins_line;
  const uint64_t last_line = line_;
  if (begins_line && first_line_ == 0) first_line_ = line_;
  line_ = (begins_line ? 0 : line_) + digits.size();
  if (first_line_ == 0 || is_dump_ || !CouldBeMessage(first_line_))
    return absl::OkStatus();
  if (!IsUsualWidth(first_line_, is_hex_)) {
    return SeveralValues("its first line could be a whole one");
  }
  if (line_ > first_line_ || (begins_line && last_line < first_line_)) {
    return SeveralValues("its lines differ in length");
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
