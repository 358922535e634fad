// Values printed in the standards, and values at which other SM4 tools have
// gone wrong.

#include "tests/cpu/backend_test.h"
#include "tests/cpu/message.h"

namespace sm4d::testing {
namespace {

SM4_TEST_EVERY_BACKEND(KnownAnswers);

Buffer StandardKey() { return FromHex("0123456789abcdeffedcba9876543210"); }
Buffer StandardNonce() { return FromHex("00001234567800000000abcd"); }

Message Rfc8998(Op op) {
  Message message = {
      .op = op,
      .key = StandardKey(),
      .iv = StandardNonce(),
      .aad = FromHex("feedfacedeadbeeffeedfacedeadbeefabaddad2")};
  for (const uint8_t byte : FromHex("aabbccddeeffeeaa")) {
    message.input.insert(message.input.end(), 8, byte);
  }
  return message;
}

Message Gcm(const Buffer& iv, const Buffer& input) {
  return {.op = Op::kGcmSeal, .key = StandardKey(), .iv = iv, .input = input};
}

TEST_P(KnownAnswers, PassesItsSelfTest) {
  EXPECT_TRUE(sm4::PassesSelfTest(backend()));
}

TEST_P(KnownAnswers, Gbt32907Example) {
  EXPECT_EQ(HexOutput(backend(), {.op = Op::kEcbEncrypt,
                                  .key = StandardKey(),
                                  .input = StandardKey()}),
            "681edf34d206965e86b3e94f536e4246");
}

TEST_P(KnownAnswers, Rfc8998Tags) {
  EXPECT_EQ(HexOutput(backend(), Rfc8998(Op::kGcmSeal)).substr(128),
            "83de3541e4c2b58177e065a9bf7b62ec");
  EXPECT_EQ(HexOutput(backend(), Rfc8998(Op::kCcmSeal)).substr(128),
            "16842d4fa186f56ab33256971fa110f4");
}

TEST_P(KnownAnswers, GcmPutsTheTagLast) {
  EXPECT_EQ(HexOutput(backend(), Gcm(StandardNonce(), FromHex("616263"))),
            "dc3b500cc82109d925026ff0f6959a051811f1");
}

TEST_P(KnownAnswers, GcmSealsAnEmptyValue) {
  EXPECT_EQ(HexOutput(backend(), Gcm(StandardNonce(), {})),
            "54f157af32744bb83bbe8aa6f1578b71");
}

TEST_P(KnownAnswers, GcmDoesNotCutALongIv) {
  EXPECT_EQ(HexOutput(backend(), Gcm(Sequence(16), FromHex("616263"))),
            "cb66ab738be013adb5f09f040ebee6f9dcb8ed");
}

TEST_P(KnownAnswers, GcmCounterWrapsAt32Bits) {
  const Buffer iv = FromHex("f4b75d0a0a144df151033bdaf59aaa4f");
  EXPECT_EQ(HexOutput(backend(), Gcm(iv, Buffer(48))).substr(96),
            "de21ad2624ef47215acfc752cf3c1457");
  const Message in_strides = Gcm(iv, Buffer(3100));
  EXPECT_EQ(RunAlone(backend(), in_strides).output, Expected(in_strides));
}

TEST_P(KnownAnswers, CtrCounterCarriesPast64Bits) {
  const Message message = {.op = Op::kCtr,
                           .key = StandardKey(),
                           .iv = FromHex("0000000000000000ffffffffffffffff"),
                           .input = Buffer(32)};
  EXPECT_EQ(HexOutput(backend(), message).substr(32),
            "6e9790ed903d7fd29b20a3aaefa1a597");
}

TEST_P(KnownAnswers, TheTwoXtsStandardsDiffer) {
  Message message = {.op = Op::kXtsGbEncrypt,
                     .key = FromHex("2b7e151628aed2a6abf7158809cf4f3c"
                                    "000102030405060708090a0b0c0d0e0f"),
                     .iv = FromHex("f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff"),
                     .input = Sequence(17)};
  EXPECT_EQ(HexOutput(backend(), message),
            "22abb48fe6df39f319fea695dbf7f78517");
  message.op = Op::kXtsIeeeEncrypt;
  EXPECT_EQ(HexOutput(backend(), message),
            "819f488a061bba7eb74bcb014957227117");
}

TEST_P(KnownAnswers, CcmAddsNoPaddingAtABlockEdge) {
  EXPECT_EQ(HexOutput(backend(), {.op = Op::kCcmSeal,
                                  .key = StandardKey(),
                                  .iv = Sequence(13),
                                  .aad = Sequence(14),
                                  .input = FromHex("616263"),
                                  .tag_size = 8}),
            "b3726740e8084406726e70");
}

}  // namespace
}  // namespace sm4d::testing
