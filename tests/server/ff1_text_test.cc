#include "common/format/ff1_text.h"

#include <gtest/gtest.h>

#include <random>

namespace sm4d {
namespace {

// The end-to-end tests compare the numerals with other implementations'.
TEST(Ff1Format, TakesJustTheTextsOfItsAlphabetAndGivesThemBack) {
  const std::string_view good[] = {"7", {"\0", 1}, "é", "京", "\U00020000"};
  const std::string_view bad[] = {"8", "\x80", "\xe4\xba", "\xff", "è"};
  std::string alphabet;
  for (const std::string_view character : good) alphabet += character;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 3000; ++round) {
    const size_t prefix = random() % 3;
    const size_t suffix = random() % 3;
    const size_t hidden = random() % (round % 50 == 0 ? 270 : 20);
    const size_t spoilt = random() % (2 * hidden + 1);
    std::string value;
    for (size_t i = 0; i < prefix; ++i) value += "号";
    for (size_t i = 0; i < hidden; ++i) {
      // Straight after a kept character, a stray byte would be part of that.
      const size_t pick = random() % 5;
      value += i == spoilt && i > 0 ? bad[pick] : good[pick];
    }
    value.append(suffix, '+');
    const bool is_good = (spoilt == 0 || spoilt >= hidden) && hidden >= 9 &&
                         prefix + hidden + suffix <= 256;

    const auto format = Ff1Format::Make(alphabet, prefix, suffix);
    ASSERT_TRUE(format.ok());
    const auto text = format->Split(AsBytes(value), {});
    ASSERT_EQ(text.ok(), is_good) << round;
    if (!is_good) continue;
    EXPECT_EQ(text->numerals.size(), 2 * hidden);
    std::string joined;
    format->AppendJoined(*text, joined);
    EXPECT_EQ(joined, value);
  }
}

}  // namespace
}  // namespace sm4d
