#include "common/key_file.h"

#include <algorithm>
#include <array>

#include "common/limits.h"

namespace sm4d {
namespace {

constexpr size_t kMaxKeyFileBytes = 64 * kKibibyte;

bool Consume(Bytes& text, std::string_view prefix) {
  if (!AsText(text).starts_with(prefix)) return false;
  text = text.subspan(prefix.size());
  return true;
}

void AppendUtf8(uint32_t code, SecretBytes& out) {
  const int extra = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  out.push_back((extra == 0 ? 0 : 0xff80 >> extra) | code >> (6 * extra));
  for (int i = extra - 1; i >= 0; --i) {
    out.push_back(0x80 | (code >> (6 * i) & 0x3f));
  }
}

// Whether every other byte, from `first` on, is zero.
bool AlternatesWithZeros(Bytes text, size_t first) {
  uint8_t any = 0;
  for (size_t i = first; i < text.size(); i += 2) any |= text[i];
  return any == 0;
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
  // Then the no-break, zero-width and ideographic spaces of pasted text.
  return ConsumeAny(text,
                    {" ", "\t", "\r", "\n", "\u00a0", "\u200b", "\u3000"});
}

absl::Status BadCharacter(Bytes text, Bytes rest, std::string_view encoding) {
  const std::string_view before = AsText(text.first(text.size() - rest.size()));
  return Error(Code::kInvalidArgument,
               "line {}, column {} is not {}; the file must hold the key alone",
               std::ranges::count(before, '\n') + 1,
               before.size() - before.rfind('\n'), encoding);
}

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
  for (size_t i = 0; i < key.size(); ++i) {
    key[i] = digits[2 * i] << 4 | digits[2 * i + 1];
  }
  return key;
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
  switch (encoding) {
    case KeyEncoding::kHex:
      return DecodeHex(Utf8Text(contents));
    case KeyEncoding::kBase64:
      return DecodeBase64(Utf8Text(contents));
    case KeyEncoding::kText:
      return WithoutLineEnding(Utf8Text(contents));
    case KeyEncoding::kBinary:
      break;
  }
  return SecretBytes(contents.begin(), contents.end());
}

}  // namespace

SecretBytes Utf8Text(Bytes text) {
  // Which byte of a UTF-16 unit is the high one.
  size_t high = 0;
  const bool even = text.size() % 2 == 0;
  if (even && (Consume(text, "\xff\xfe") || AlternatesWithZeros(text, 1))) {
    high = 1;
  } else if (!even ||
             !(Consume(text, "\xfe\xff") || AlternatesWithZeros(text, 0))) {
    Consume(text, "\xef\xbb\xbf");
    return {text.begin(), text.end()};
  }
  const auto unit = [&](size_t i) -> uint32_t {
    return text[i + high] << 8 | text[i + 1 - high];
  };
  SecretBytes utf8;
  for (size_t i = 0; i < text.size(); i += 2) {
    uint32_t code = unit(i);
    if (code >> 10 == 0x36 && i + 2 < text.size() &&
        unit(i + 2) >> 10 == 0x37) {
      i += 2;
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit(i) & 0x3ff));
    }
    AppendUtf8(code, utf8);
  }
  return utf8;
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
                                      size_t size) {
  SM4D_ASSIGN_OR_RETURN(SecretBytes key, Decode(contents, encoding));
  if (key.size() != size) {
    const bool padded = encoding == KeyEncoding::kText && key.size() > size &&
                        key.back() <= ' ';
    return Error(Code::kInvalidArgument,
                 "it gives {} bytes, and {} are needed{}", key.size(), size,
                 padded ? "; white space at its end counts" : "");
  }
  return key;
}

}  // namespace sm4d
