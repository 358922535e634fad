// The cipher in the C++ client, beside the daemon's.

#include <sys/wait.h>
#include <unistd.h>

#include <set>
#include <thread>

#include "client/cpp/chunk_pipeline.h"
#include "client/cpp/client.h"
#include "server/api/grpc/rpc_server.h"
#include "tests/support/bytes.h"
#include "tests/support/property.h"
#include "tests/support/status.h"

namespace sm4d::testing {
namespace {

class CipherInTest : public ::testing::Test {
 protected:
  CipherInTest() { Must(remote_.CreateKey("k")); }

  Client Connect(CipherIn place) const {
    return Must(Client::Connect({.address = socket_, .cipher_in = place}));
  }

  const TemporaryFolder folder_;
  const std::string socket_ = folder_.path() / "socket";
  const std::unique_ptr<Daemon> daemon_ =
      Must(Daemon::Start({.state = folder_.path()}));
  std::unique_ptr<RpcServer> server_ =
      Must(RpcServer::Start(*daemon_, socket_));
  const Client local_ = Connect(CipherIn::kClient);
  const Client remote_ = Connect(CipherIn::kDaemon);
};

// Gives its text in pieces of odd sizes, as a pipe might.
class TricklingSource : public Source {
 public:
  TricklingSource(std::string_view text, size_t most)
      : text_(text), most_(most) {}

  absl::StatusOr<size_t> Read(MutableBytes buffer) override {
    return text_.Read(buffer.first(std::min(most_, buffer.size())));
  }

 private:
  StringSource text_;
  const size_t most_;
};

TEST(ChunkPipelineTest, AnyNumberOfThreadsGivesWhatOneRunGives) {
  const Buffer secret = SeededBytes(28, 1);
  const ChunkKey key(Bytes(secret).first<16>(), Bytes(secret).last<12>());
  ForManySeeds(20, [&](Dice& dice) {
    const std::string text = SeededText(
        dice.Below(200) * kChunkBytes + dice.Below(2) * dice.Below(kChunkBytes),
        2);
    const ChunkRun run = {Direction::kEncrypt, 0, text.size(), true};
    std::string expected(run.output_bytes(), 0);
    ChunkJobs jobs;
    jobs.Fill(key, run, AsBytes(text), AsMutableBytes(expected));
    sm4::Run(jobs.jobs());

    const auto crypt = [&](Direction direction, std::string_view input,
                           std::string& output) {
      StringSource whole(input);
      TricklingSource trickling(input, 1 + dice.Below(100'000));
      ChunkReader reader(
          dice.Below(2) == 0 ? static_cast<Source&>(whole) : trickling,
          direction);
      StringSink sink(output);
      return CryptChunks(key, reader, sink, [&] { return 1 + dice.Below(70); });
    };
    std::string sealed;
    EXPECT_THAT(crypt(Direction::kEncrypt, text, sealed), IsOk());
    EXPECT_TRUE(sealed == expected);

    const size_t changed = dice.Below(sealed.size());
    sealed[changed] ^= 1;
    std::string opened;
    EXPECT_THAT(crypt(Direction::kDecrypt, sealed, opened),
                Fails(Code::kDataLoss,
                      fmt::format("chunk {},", changed / kSealedChunkBytes)));
    EXPECT_TRUE(text.starts_with(opened));
    EXPECT_LE(opened.size(), changed / kSealedChunkBytes * kChunkBytes);
  });
}

TEST_F(CipherInTest, LeasedRecordsOpenOnBothSidesAndNeedNoFurtherCall) {
  const std::string leased = Must(local_.EncryptRecord("k", "one", "row"));
  const std::string plain = Must(remote_.EncryptRecord("k", "two"));
  EXPECT_EQ(leased[0], kLeasedRecordType);
  EXPECT_EQ(plain[0], 1);
  EXPECT_EQ(Must(remote_.DecryptRecord(leased, "row")), "one");
  const std::vector<RecordToDecrypt> mixed = {
      {leased, "row"}, {plain}, {leased}, {"short"}};
  EXPECT_THAT(
      Must(local_.DecryptRecords(mixed)),
      ::testing::ElementsAre(
          IsOk(), IsOk(), Fails(Code::kInvalidArgument, "context is wrong"),
          Fails(Code::kInvalidArgument, "not a whole record")));
  EXPECT_THAT(local_.EncryptRecord("none", ""), Fails(Code::kNotFound, "none"));

  server_.reset();
  EXPECT_EQ(
      Must(local_.DecryptRecord(Must(local_.EncryptRecord("k", "three")))),
      "three");
  EXPECT_THAT(local_.DecryptRecord(plain), Fails(Code::kUnavailable, "daemon"));
}

TEST_F(CipherInTest, ThreadsAndForksNeverRepeatANonce) {
  constexpr size_t kEach = 300;
  constexpr size_t kBytes = kRecordOverhead + 1;
  const auto seal = [&] {
    std::string records;
    for (size_t i = 0; i < kEach; ++i) {
      records += local_.EncryptRecord("k", "x").value_or("");
    }
    return records;
  };
  std::string all = seal();
  std::array<std::string, 3> of_threads;
  {
    std::vector<std::jthread> threads;
    threads.reserve(of_threads.size());
    for (std::string& records : of_threads) {
      threads.emplace_back([&] { records = seal(); });
    }
    for (int forks = 0; forks < 3; ++forks) {
      std::array<int, 2> ends = {};
      ASSERT_EQ(pipe(ends.data()), 0);
      const File from_child(ends[0], "a pipe");
      const File to_parent(ends[1], "a pipe");
      const pid_t child = fork();
      if (child == 0) {
        const bool is_told =
            absl::IsFailedPrecondition(local_.GetStatus().status());
        _exit(to_parent.Write(AsBytes(seal())).ok() && is_told ? 0 : 1);
      }
      int status = -1;
      waitpid(child, &status, 0);
      ASSERT_EQ(status, 0);
      std::string records(kEach * kBytes, 0);
      all.append(records, 0,
                 Must(from_child.ReadSome(AsMutableBytes(records))));
    }
  }
  for (const std::string& records : of_threads) all += records;

  std::set<std::string> nonces;
  std::vector<RecordToDecrypt> records;
  for (size_t at = 0; at < all.size(); at += kBytes) {
    nonces.insert(all.substr(at + kRecordNonceOffset, sm4::kGcmNonceBytes));
    records.push_back({std::string_view(all).substr(at, kBytes)});
  }
  EXPECT_EQ(nonces.size(), 7 * kEach);
  EXPECT_THAT(Must(remote_.DecryptRecords(records)), ::testing::Each(IsOk()));
}

}  // namespace
}  // namespace sm4d::testing
