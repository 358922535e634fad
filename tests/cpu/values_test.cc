// What HMAC and FF1 have besides what modes_test.cc tries on every operation.

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/cpu/backend_test.h"
#include "tests/cpu/message.h"
#include "tests/support/property.h"

namespace sm4d::testing {
namespace {

SM4_TEST_EVERY_BACKEND(Values);

Buffer Numerals(const std::vector<uint16_t>& numerals) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(numerals.data());
  return {bytes, bytes + 2 * numerals.size()};
}

TEST_P(Values, HmacTakesKeysOfAnySize) {
  for (const size_t size : {16, 32, 63, 64, 65, 119, 120, 200}) {
    Message message = SeededMessage(Op::kHmacSm3, 32, size);
    message.key = SeededBytes(size, 1);
    EXPECT_EQ(RunAlone(backend(), message).output, Expected(message)) << size;
  }
}

TEST_P(Values, HmacMatchesPublishedVectors) {
  const char* folder = std::getenv("SM4D_VECTORS");
  if (folder == nullptr) GTEST_SKIP() << "SM4D_VECTORS names no folder";
  const auto document = nlohmann::json::parse(
      std::ifstream(std::string(folder) + "/hmac_sm3.json"));
  ASSERT_FALSE(document.at("vectors").empty());
  for (const auto& vector : document.at("vectors")) {
    const sm4::HmacKey key(FromHex(vector.value("key", "")));
    const Buffer input = FromHex(vector.value("msg", ""));
    Buffer mac(32);
    sm4::Job job = {.op = Op::kHmacSm3,
                    .input = input,
                    .output = mac,
                    .hmac_key = &key,
                    .tag_size = 32};
    sm4::Run(backend(), {&job, 1});
    EXPECT_EQ(ToHex(mac), vector.value("tag", ""));
  }
}

// The least and the greatest numerals make every carry and borrow run.
TEST_P(Values, Ff1AtAnyRadixLengthAndTweak) {
  ForManySeeds(
      std::getenv("SM4D_SLOW_CPU") != nullptr ? 20 : 400, [&](Dice& dice) {
        const auto radix = static_cast<uint16_t>(std::clamp<size_t>(
            dice.OneIn(3) ? 1 << dice.Below(17) : dice.Size(16), 2, 65535));
        size_t length = dice.Size(8);
        while (std::pow(radix, length) < 1e6) ++length;
        std::vector<uint16_t> numerals(length, dice.OneIn(2) ? 0 : radix - 1);
        if (dice.OneIn(2)) {
          std::ranges::generate(numerals, [&] { return dice.Below(radix); });
        }
        const Message message = {
            .op = dice.OneIn(2) ? Op::kFf1Encrypt : Op::kFf1Decrypt,
            .key = SeededBytes(16, dice.Seed()),
            .aad = SeededBytes(dice.Size(11), dice.Seed()),
            .input = Numerals(numerals),
            .radix = radix};
        EXPECT_EQ(RunAlone(backend(), message).output, Expected(message))
            << "radix " << radix << ", length " << length;
      });
}

TEST(Ff1Checks, RefusesWhatItCannotHide) {
  using enum sm4::Result;
  const auto result = [](uint16_t radix,
                         const std::vector<uint16_t>& numerals) {
    const Message message = {.op = Op::kFf1Encrypt,
                             .key = Sequence(16),
                             .input = Numerals(numerals),
                             .radix = radix};
    return RunAlone(sm4::BestBackend(), message).result;
  };
  EXPECT_EQ(result(10, {1, 2, 3, 4, 5, 9}), kOk);
  EXPECT_EQ(result(10, {1, 2, 3, 4, 5}), kDomainTooSmall);
  EXPECT_EQ(result(999, {1, 2}), kDomainTooSmall);
  EXPECT_EQ(result(10, {}), kDomainTooSmall);
  EXPECT_EQ(result(10, {1, 2, 3, 4, 5, 10}), kBadNumeral);
  EXPECT_EQ(result(1, std::vector<uint16_t>(30)), kBadRadix);
  EXPECT_EQ(result(10, std::vector<uint16_t>(257)), kInputTooLong);
}

}  // namespace
}  // namespace sm4d::testing
