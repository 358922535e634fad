#include "common/text/key_file.h"

#include <algorithm>

#include "common/base/typing.h"
#include "common/text/text_reader.h"
#include "sm4/key.h"

namespace sm4d {
namespace {

bool Consume(Bytes& text, std::string_view prefix) {
  if (!AsText(text).starts_with(prefix)) return false;
  text = text.subspan(prefix.size());
  return true;
}

// 1 + `value` + the place of `c` if it lies from `first` to `last`, else 0.
int Ranked(int c, char first, char last, int value) {
  return ((first - 1 - c) & (c - last - 1)) >> 8 & (c - first + value + 1);
}

// Each gives -1 for a character that is no digit.
int HexDigit(int c) {
  return Ranked(c, '0', '9', 0) + Ranked(c, 'a', 'f', 10) +
         Ranked(c, 'A', 'F', 10) - 1;
}

int Base64Digit(int c) {
  return Ranked(c, 'A', 'Z', 0) + Ranked(c, 'a', 'z', 26) +
         Ranked(c, '0', '9', 52) + Ranked(c, '+', '+', 62) +
         Ranked(c, '-', '-', 62) + Ranked(c, '/', '/', 63) +
         Ranked(c, '_', '_', 63) - 1;
}

bool ConsumeAny(Bytes& text, std::initializer_list<std::string_view> marks) {
  return std::ranges::any_of(
      marks, [&](std::string_view mark) { return Consume(text, mark); });
}

bool ConsumeSpace(Bytes& text) {
  const size_t size = text.size();
  text = text.last(WithoutLeadingSpace(AsText(text)).size());
  return text.size() < size;
}

absl::Status BadCharacter(Bytes text, Bytes rest, std::string_view encoding) {
  const std::string_view before = AsText(text.first(text.size() - rest.size()));
  return Error(
      Code::kInvalidArgument,
      "line {}, column {} is not {}; the file must hold the key alone{}",
      std::ranges::count(before, '\n') + 1, before.size() - before.rfind('\n'),
      encoding, PunctuationHint(AsText(rest).substr(0, 3)));
}

// Whether this is a number for each byte, and nothing shows them to be hex: no
// letter, 0x, colon, dash or leading zero. No branch tells digits apart.
bool LooksDecimal(Bytes text, size_t key_bytes) {
  size_t numbers = 0;
  int shows_hex = 0;
  int is_first_zero = 0;
  bool is_in_number = false;
  for (const uint8_t c : text) {
    const int digit = HexDigit(c);
    if (digit < 0) {
      shows_hex |= c == ':' || c == '-' || (c | 0x20) == 'x' ? 1 : 0;
    } else {
      shows_hex |= ((9 - digit) >> 8 & 1) | is_first_zero;
      numbers += is_in_number ? 0 : 1;
    }
    is_first_zero = digit < 0 || is_in_number ? 0 : (digit - 1) >> 8 & 1;
    is_in_number = digit >= 0;
  }
  return numbers > 1 && numbers >= key_bytes && shows_hex == 0;
}

absl::StatusOr<SecretBytes> DecodeBase64(Bytes text) {
  SecretBytes key;
  uint32_t bits = 0;
  int bit_count = 0;
  bool padded = false;
  for (Bytes rest = text; !rest.empty();) {
    if (const int digit = Base64Digit(rest[0]); digit >= 0 && !padded) {
      bits = bits << 6 | digit;
      bit_count += 6;
      if (bit_count >= 8) key.push_back(bits >> (bit_count -= 8));
      rest = rest.subspan(1);
    } else if (Consume(rest, "=")) {
      padded = true;
    } else if (!ConsumeSpace(rest)) {
      return BadCharacter(text, rest, "base64");
    }
  }
  if (bit_count == 6 || (bits & ((1 << bit_count) - 1)) != 0) {
    return Error(
        Code::kInvalidArgument,
        "its base64 ends in the middle of a byte; it may be cut short");
  }
  return key;
}

SecretBytes WithoutLineEnding(SecretBytes text) {
  if (!text.empty() && text.back() == '\n') text.pop_back();
  if (!text.empty() && text.back() == '\r') text.pop_back();
  return text;
}

absl::StatusOr<SecretBytes> Decode(Bytes contents, KeyEncoding encoding) {
  if (encoding == KeyEncoding::kBinary) {
    return SecretBytes(contents.begin(), contents.end());
  }
  SM4D_ASSIGN_OR_RETURN(SecretBytes text, DecodeText(contents));
  if (encoding == KeyEncoding::kHex) return DecodeHex(text);
  if (encoding == KeyEncoding::kBase64) return DecodeBase64(text);
  text = WithoutLineEnding(std::move(text));
  if (encoding == KeyEncoding::kText || text.empty()) return text;
  SecretBytes key(sm4::kKeyBytes);
  for (size_t i = 0; i < text.size(); ++i) key[i % key.size()] ^= text[i];
  return key;
}

// No branch tells one digit from another.
size_t FilledLines(Bytes text) {
  size_t lines = 0;
  bool filled = false;
  for (const uint8_t byte : text) {
    if (byte == '\n' || byte == '\r') filled = false;
    if (byte >= '0' && byte <= 'z' && !std::exchange(filled, true)) ++lines;
  }
  return lines;
}

}  // namespace

absl::StatusOr<SecretBytes> DecodeHex(Bytes text) {
  SecretBytes digits;
  for (Bytes rest = text; !rest.empty();) {
    if (const int digit = HexDigit(rest[0]); digit >= 0) {
      const bool prefix = rest.size() > 1 && (rest[1] | 0x20) == 'x' &&
                          digit == 0 && digits.size() % 2 == 0;
      if (!prefix) digits.push_back(digit);
      rest = rest.subspan(prefix ? 2 : 1);
    } else if (!ConsumeSpace(rest)) {
      // Anywhere else, a separator marks a list of decimal numbers.
      const bool after_byte = digits.size() % 2 == 0;
      const bool after_digit =
          rest.size() < text.size() && HexDigit(*(rest.data() - 1)) >= 0;
      if (!after_byte || !(ConsumeAny(rest, {":", ",", "\uff1a", "\uff0c"}) ||
                           (after_digit && Consume(rest, "-")))) {
        return BadCharacter(text, rest, "a hex digit");
      }
    }
  }
  if (digits.size() % 2 != 0) {
    return Error(
        Code::kInvalidArgument,
        "it holds an odd number of hex digits, {}; each byte takes two",
        digits.size());
  }
  SecretBytes key(digits.size() / 2);
  if (LooksDecimal(text, key.size())) {
    return Error(Code::kInvalidArgument,
                 "its numbers have no letter or 0x, so they look decimal; "
                 "write the key as hex digits with nothing between them");
  }
  for (size_t i = 0; i < key.size(); ++i) {
    key[i] = digits[2 * i] << 4 | digits[2 * i + 1];
  }
  return key;
}

absl::StatusOr<SecretBytes> ReadKeyFile(const File& file) {
  SecretBytes contents(kMaxKeyFileBytes + 1);
  SM4D_ASSIGN_OR_RETURN(const size_t size, file.ReadFull(contents));
  if (size > kMaxKeyFileBytes) {
    return Error(Code::kInvalidArgument,
                 "{} is larger than 64 KiB, so it is not a key file",
                 Quoted(file.name()));
  }
  contents.resize(size);
  return contents;
}

absl::StatusOr<SecretBytes> DecodeKey(Bytes contents, KeyEncoding encoding,
                                      KeySizes sizes) {
  SM4D_ASSIGN_OR_RETURN(SecretBytes key, Decode(contents, encoding));
  if (!sizes.Include(key.size())) {
    const bool padded = encoding == KeyEncoding::kText &&
                        key.size() > sizes.most && key.back() <= ' ';
    return Error(Code::kInvalidArgument,
                 "it gives {} bytes, and {} are needed{}", key.size(),
                 sizes.Text(), padded ? "; white space at its end counts" : "");
  }
  return key;
}

absl::StatusOr<RootKeys> ParseRootKeys(Bytes contents) {
  SM4D_ASSIGN_OR_RETURN(const SecretBytes text, DecodeText(contents));
  // One key may be spread over several lines.
  absl::StatusOr<SecretBytes> all =
      DecodeKey(text, KeyEncoding::kHex, {sm4::kKeyBytes});
  if (const size_t lines = FilledLines(text); !all.ok() && lines > 1) {
    all = DecodeKey(text, KeyEncoding::kHex, {lines * sm4::kKeyBytes});
  }
  SM4D_RETURN_IF_ERROR(all.status());
  RootKeys keys;
  keys.reserve(all->size() / sm4::kKeyBytes);
  for (auto key = all->begin(); key != all->end(); key += sm4::kKeyBytes) {
    keys.emplace_back(key, key + sm4::kKeyBytes);
  }
  return keys;
}

}  // namespace sm4d
