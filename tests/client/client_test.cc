// The C++ client, against a daemon in this process.

#include "client/cpp/client.h"

#include <thread>

#include "server/api/grpc/rpc_server.h"
#include "tests/support/bytes.h"
#include "tests/support/property.h"
#include "tests/support/status.h"

namespace sm4d::testing {
namespace {

class ClientTest : public ::testing::Test {
 protected:
  ClientTest() {
    Serve();
    Must(client_.CreateKey("a"));
    Must(client_.CreateKey("b"));
  }

  void Serve() { server_ = Must(RpcServer::Start(*daemon_, socket_)); }

  absl::StatusOr<std::string> Encrypt(std::string_view plaintext) const {
    std::string object;
    StringSource source(plaintext);
    StringSink sink(object);
    SM4D_RETURN_IF_ERROR(client_.EncryptObject("a", "", source, sink));
    return object;
  }

  absl::StatusOr<std::string> Decrypt(std::string_view object) const {
    std::string plaintext;
    StringSource source(object);
    StringSink sink(plaintext);
    SM4D_RETURN_IF_ERROR(client_.DecryptObject("", source, sink));
    return plaintext;
  }

  const TemporaryFolder folder_;
  const std::string socket_ = folder_.path() / "socket";
  const std::unique_ptr<Daemon> daemon_ =
      Must(Daemon::Start({.state = folder_.path()}));
  std::unique_ptr<RpcServer> server_;
  const Client client_ = Must(Client::Create("unix:" + socket_));
};

TEST_F(ClientTest, RecordsNeedTheirContextAndOutliveRotation) {
  const std::string record = Must(client_.EncryptRecord("a", "value", "row 7"));
  Must(client_.RotateKey("a"));
  EXPECT_EQ(Must(client_.DecryptRecord(record, "row 7")), "value");
  EXPECT_THAT(client_.DecryptRecord(record, "row 8"),
              Fails(Code::kInvalidArgument, "context is wrong"));
  EXPECT_NE(Must(client_.EncryptRecord("a", "value")).substr(0, 9),
            record.substr(0, 9));
}

TEST_F(ClientTest, ABadItemFailsAloneAndEmptyIsAValue) {
  Must(client_.CreateKey("raw", Purpose::kCtr));
  const std::string large(kMaxValueBytes + 1, 'x');
  const std::string huge(5 * kMebibyte, 'x');
  const std::vector<ValueToEncrypt> values = {
      {"a", "one", "1"}, {"none", "x"},     {"b", "", "2"},
      {"raw", "x"},      {"a", large},      {"a", huge},
      {"\xff", "x"},     {"a", "x", large}, {"b", "last"}};
  const ItemResults sealed = Must(client_.EncryptRecords(values));
  EXPECT_THAT(sealed, ::testing::ElementsAre(
                          IsOk(), Fails(Code::kNotFound, "\"none\""), IsOk(),
                          Fails(Code::kFailedPrecondition, "purpose ctr"),
                          Fails(Code::kResourceExhausted, "EncryptObject"),
                          Fails(Code::kResourceExhausted, "EncryptObject"),
                          Fails(Code::kInvalidArgument, "not a key name"),
                          Fails(Code::kResourceExhausted, "context"), IsOk()));

  const std::string object = Must(Encrypt("text"));
  const std::vector<RecordToDecrypt> records = {
      {*sealed[0], "wrong"},
      {*sealed[2], "2"},
      {""},
      {*sealed[8]},
      {object},
      {std::string_view(object).substr(5, 65), "SM4D\x01"},
      {*sealed[0], "1"}};
  const ItemResults opened = Must(client_.DecryptRecords(records));
  EXPECT_THAT(opened,
              ::testing::ElementsAre(
                  Fails(Code::kInvalidArgument, "does not open"), IsOk(),
                  Fails(Code::kInvalidArgument, "not a whole record"), IsOk(),
                  Fails(Code::kInvalidArgument, "DecryptObject"),
                  Fails(Code::kInvalidArgument, "key of an object"), IsOk()));
  EXPECT_EQ(Must(opened[1]) + "|" + Must(opened[3]) + "|" + Must(opened[6]),
            "|last|one");
}

TEST_F(ClientTest, BatchesPastTheLimitsSplitThemselves) {
  const std::string text = SeededText(kMaxValueBytes, 1);
  std::vector<ValueToEncrypt> values(7, {"a", text});
  for (size_t i = 0; i < kMaxBatchItems + 10; ++i) {
    values.push_back(
        {i % 3 == 0 ? "a" : "b", std::string_view(text).substr(i, i % 3)});
  }
  const ItemResults sealed = Must(client_.EncryptRecords(values));
  std::vector<RecordToDecrypt> records;
  for (const auto& record : sealed) records.push_back({record.value()});
  const ItemResults opened = Must(client_.DecryptRecords(records));
  EXPECT_TRUE(std::ranges::equal(opened, values, {}, Must<std::string>,
                                 &ValueToEncrypt::plaintext));

  const std::vector<RecordToDecrypt> all_bad(kMaxBatchItems, {"short"});
  EXPECT_THAT(Must(client_.DecryptRecords(all_bad)).back(),
              Fails(Code::kInvalidArgument, "alone"));
}

TEST_F(ClientTest, ManyCallersEachGetTheirOwnAnswers) {
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (uint64_t seed = 0; seed < 8; ++seed) {
    threads.emplace_back([this, seed] {
      Dice dice(seed);
      for (int round = 0; round < 10; ++round) {
        const std::string text = SeededText(dice.Size(22), dice.Seed());
        EXPECT_TRUE(Must(Decrypt(Must(Encrypt(text)))) == text);
        const std::string value = text.substr(0, 1000);
        const std::string record =
            Must(client_.EncryptRecord(seed % 2 == 0 ? "a" : "b", value));
        if (round == 5) Must(client_.RotateKey("a"));
        EXPECT_EQ(Must(client_.DecryptRecord(record)), value);
      }
    });
  }
}

TEST_F(ClientTest, AFailingSourceNeverYieldsAWholeObject) {
  struct Failing : Source {
    absl::StatusOr<size_t> Read(MutableBytes buffer) override {
      if (++reads > 3) return absl::DataLossError("bad sector");
      std::ranges::fill(buffer.first(50000), 1);
      return 50000;
    }
    int reads = 0;
  } source;
  std::string object;
  StringSink sink(object);
  EXPECT_THAT(client_.EncryptObject("a", "", source, sink),
              Fails(Code::kDataLoss, "bad sector"));
  EXPECT_FALSE(Decrypt(object).ok());
}

TEST_F(ClientTest, RawItemsOfAnySizeAndNumberKeepTheirOrder) {
  Must(client_.ImportKey("gcm", Purpose::kGcm,
                         FromHex("0123456789abcdeffedcba9876543210")));
  Must(client_.CreateKey("ctr", Purpose::kCtr));
  Must(client_.RotateKey("ctr", /*callers_name_version=*/true));
  const Buffer nonce = FromHex("00001234567800000000abcd");
  const std::string text = SeededText(5 * kMebibyte, 1);
  const std::string_view all = text;
  const RawCipherSpec ctr = {
      .key = "ctr", .version = 1, .iv = all.substr(0, 16)};
  std::vector<RawMessage> items = {
      {{.key = "gcm", .iv = AsText(nonce)}, "abc"},
      {ctr, all},
      {{.key = "gcm", .iv = "1", .aad = "a"}, all},
      {{.key = "ctr", .version = 2, .iv = ctr.iv}, all.substr(0, 99)}};
  for (size_t i = 0; i < kMaxBatchItems + 10; ++i) {
    items.push_back({ctr, all.substr(i, i % 40)});
    items.back().cipher.offset = i;
  }
  const ItemResults sealed = Must(client_.EncryptRaw(items));
  EXPECT_EQ(ToHex(AsBytes(Must(sealed[0]))),
            "dc3b500cc82109d925026ff0f6959a051811f1");
  const std::string whole = Must(sealed[1]);
  EXPECT_NE(Must(sealed[3]), whole.substr(0, 99));
  for (size_t i = 4; i < items.size(); ++i) {
    ASSERT_EQ(Must(sealed[i]),
              whole.substr(items[i].cipher.offset, items[i].input.size()));
  }

  std::vector<RawMessage> back = items;
  for (size_t i = 0; i < back.size(); ++i) back[i].input = *sealed[i];
  const ItemResults opened =
      Must(client_.DecryptRaw(back, {.priority = v1::PRIORITY_BULK}));
  EXPECT_TRUE(std::ranges::equal(opened, items, {}, Must<std::string>,
                                 &RawMessage::input));
}

TEST_F(ClientTest, ABadRawItemFailsAlone) {
  Must(client_.CreateKey("gcm", Purpose::kGcm));
  const std::string large(kMaxRawParameterBytes + 1, 'x');
  const std::vector<RawMessage> items = {
      {{.key = "a", .iv = "1"}},
      {{.key = "\xff", .iv = "1"}},
      {{.key = "gcm"}},
      {{.key = "gcm", .iv = "1", .aad = large}},
      {{.key = "gcm", .version = 2, .iv = "1"}},
      {{.key = "gcm", .iv = "1"}}};
  EXPECT_THAT(
      Must(client_.EncryptRaw(items)),
      ::testing::ElementsAre(Fails(Code::kFailedPrecondition, "purpose aead"),
                             Fails(Code::kInvalidArgument, "not a key name"),
                             Fails(Code::kInvalidArgument, "IV is missing"),
                             Fails(Code::kResourceExhausted, "associated data"),
                             Fails(Code::kNotFound, "no version 2"), IsOk()));
}

TEST_F(ClientTest, ListsKeysAcrossPages) {
  for (int i = 0; i < 1000; ++i) {
    Must(client_.CreateKey(fmt::format("k{:04}", i)));
  }
  const std::vector<v1::Key> keys = Must(client_.ListKeys());
  ASSERT_EQ(keys.size(), 1002u);
  EXPECT_EQ(keys.front().name() + keys.back().name(), "ak0999");
}

TEST_F(ClientTest, FindsTheDaemonAgainAfterARestart) {
  server_.reset();
  EXPECT_THAT(client_.GetStatus().status(),
              Fails(Code::kUnavailable, "the daemon at"));
  Serve();
  EXPECT_EQ(Must(client_.GetStatus()).keys(), 2u);
}

}  // namespace
}  // namespace sm4d::testing
