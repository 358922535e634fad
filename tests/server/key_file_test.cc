#include "common/text/key_file.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>

#include "tests/support/bytes.h"
#include "tests/support/property.h"
#include "tests/support/status.h"

namespace sm4d::testing {
namespace {

using enum KeyEncoding;
using namespace std::string_literals;

constexpr char kKey[] = "0123456789abcdeffedcba9876543210";

// The key in hex, or the error.
std::string Decoded(std::string_view contents, KeyEncoding encoding,
                    size_t size = 16) {
  const auto key = DecodeKey(AsBytes(contents), encoding, {size});
  return key.ok() ? ToHex(*key) : MessageOf(key.status());
}

std::string Utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

// The ways in which editors save ASCII text.
std::vector<std::string> AsSaved(const std::string& text) {
  std::vector<std::string> files;
  for (const std::string& line : {text, text + "\n", text + "\r\n"}) {
    const std::u16string wide(line.begin(), line.end());
    files.insert(files.end(),
                 {line, "\xef\xbb\xbf" + line, Utf16(u"\ufeff" + wide, false),
                  Utf16(u"\ufeff" + wide, true)});
  }
  return files;
}

TEST(KeyFile, HexAsPeopleWriteIt) {
  for (const char* text : {kKey, "0123456789ABCDEFFEDCBA9876543210",
                           "0x0123456789abcdeffedcba9876543210",
                           "\n  01234567 89abcdef\r\n\tfedcba98 76543210\n\n",
                           "01:23:45:67:89:AB:CD:EF:FE:DC:BA:98:76:54:32:10",
                           "01-23-45-67-89-AB-CD-EF-FE-DC-BA-98-76-54-32-10",
                           "0x01234567, 0x89abcdef, 0Xfedcba98, 0x76543210"}) {
    for (const std::string& file : AsSaved(text)) {
      EXPECT_EQ(Decoded(file, kHex), kKey) << ToHex(AsBytes(file));
    }
  }
  EXPECT_EQ(Decoded("01234567\u00a089abcdef\uff1afedcba98\u300076543210", kHex),
            kKey);
}

TEST(KeyFile, TextLosesOnlyItsMarkAndOneLineEnding) {
  for (const std::string& file : AsSaved(" 123456789abcde ")) {
    EXPECT_EQ(Decoded(file, kText), ToHex(AsBytes(" 123456789abcde ")));
  }
  EXPECT_EQ(
      Decoded("0123456789abcdef\n\n", kText),
      "it gives 17 bytes, and 16 are needed; white space at its end counts");
  EXPECT_EQ(Decoded(Utf16(u"\ufeff国密\U0001F511é1234", false), kText),
            ToHex(AsBytes("国密\U0001F511é1234")));
}

TEST(KeyFile, BinaryIsTakenAsItIs) {
  const std::string bytes =
      "\xff\xfe"
      "0123456789a\0\r\n"s;
  EXPECT_EQ(Decoded(bytes, kBinary), ToHex(AsBytes(bytes)));
}

TEST(KeyFile, ErrorsPointAtTheFaultWithoutRepeatingIt) {
  EXPECT_EQ(
      Decoded("0123456789abcdef\nfedcba98765g3210", kHex),
      "line 2, column 12 is not a hex digit; the file must hold the key alone");
  EXPECT_EQ(Decoded("0123456789abcdef", kHex),
            "it gives 8 bytes, and 16 are needed");
  EXPECT_EQ(Decoded("", kHex), "it gives 0 bytes, and 16 are needed");
  EXPECT_THAT(Decoded(kKey + 1, kHex), ::testing::HasSubstr("odd number"));
  EXPECT_THAT(Decoded("ASNFZ4mrze/+3LqYdlQyEA==x", kBase64),
              ::testing::HasSubstr("column 25"));
  EXPECT_THAT(Decoded("ASNFZ4mrze/+3LqYdlQyEB", kBase64),
              ::testing::HasSubstr("middle of a byte"));
}

TEST(KeyFile, AListOfDecimalNumbersIsNotTakenForHex) {
  for (const char* list :
       {"11, -23, 45, 67, 89, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 10",
        "1, 23, 45, 67, 89, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 100"}) {
    EXPECT_THAT(Decoded(list, kHex), ::testing::HasSubstr("not a hex digit"));
  }
}

TEST(KeyFile, NumbersThatCouldAllBeDecimalAreRefused) {
  const std::string list = "75 55 77 50 81 57 88 52 66 56 84 51 90 54 87 49";
  for (const char* separator : {" ", ", ", "\r\n", "，"}) {
    EXPECT_THAT(Decoded(absl::StrReplaceAll(list, {{" ", separator}}), kHex),
                ::testing::HasSubstr("look decimal"));
  }
  EXPECT_THAT(Decoded("7 155" + list.substr(5), kHex),
              ::testing::HasSubstr("look decimal"));
  const std::string digits = absl::StrReplaceAll(list, {{" ", ""}});
  for (const char* separator : {"", ":", "-", ", 0x"}) {
    EXPECT_EQ(Decoded(absl::StrReplaceAll(list, {{" ", separator}}), kHex),
              digits);
  }
  for (const std::string first : {"05", "7a"}) {
    EXPECT_EQ(Decoded(first + list.substr(2), kHex), first + digits.substr(2));
  }
}

TEST(KeyFile, TextThatIsNotAsItSaysIsRefused) {
  for (const bool big_endian : {false, true}) {
    EXPECT_THAT(Decoded(Utf16(u"01234567", big_endian), kText),
                ::testing::HasSubstr("UTF-16 with no byte-order mark"));
  }
  EXPECT_THAT(Decoded("0123456789abcd\xc3\xdc", kText),
              ::testing::HasSubstr("not UTF-8"));
  EXPECT_THAT(Decoded("０123", kHex), ::testing::HasSubstr("full-width"));
}

TEST(KeyFile, Base64ThatStartsLikeTheMarkOfUtf7IsStillBase64) {
  EXPECT_EQ(Decoded("+/v8AAAAAAAAAAAAAAAAAA==", kBase64),
            "fbfbfc" + std::string(26, '0'));
}

TEST(KeyFile, AgreesWithAbseilsEncoders) {
  ForManySeeds(100, [](Dice& dice) {
    const size_t size = dice.OneIn(2) ? 16 : 32;
    const std::string key = SeededText(size, dice.Seed());
    const std::string hex = absl::BytesToHexString(key);
    EXPECT_EQ(Hex(AsBytes(key)), hex);
    EXPECT_EQ(Decoded(hex, kHex, size), hex);
    for (std::string text :
         {absl::Base64Escape(key), absl::WebSafeBase64Escape(key)}) {
      text.insert(dice.Below(text.size()), "\r\n");
      for (const std::string& file : AsSaved(text)) {
        EXPECT_EQ(Decoded(file, kBase64, size), hex);
      }
    }
  });
}

TEST(KeyFile, NoOtherCharacterPassesForAHexDigit) {
  for (int c = 0; c < 256; ++c) {
    std::string text = kKey;
    text[9] = static_cast<char>(c);
    EXPECT_EQ(DecodeKey(AsBytes(text), kHex, {16}).ok(), std::isxdigit(c) != 0)
        << c;
  }
}

}  // namespace
}  // namespace sm4d::testing
