#include "bench/peak_memory.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <future>

namespace sm4d::bench {
namespace {

struct Pipe {
  Pipe() {
    std::array<int, 2> ends = {};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) Check(FileError("make", "a pipe"));
    out = File(ends[0], "a pipe");
    in = File(ends[1], "a pipe");
  }
  File in{-1, ""};
  File out{-1, ""};
};

}  // namespace

double PeakMebibytesOfSm4ctl(const Testbed& bed, const std::string& cipher_in,
                             Bytes gibibyte) {
  constexpr int kRepeats = 10;
  std::signal(SIGPIPE, SIG_IGN);
  std::array<Pipe, 3> pipes;
  Child encrypter(
      bed.Sm4ctl({"encrypt", "--cipher-in", cipher_in, "--key", Testbed::kKey}),
      {pipes[0].out.descriptor(), pipes[1].in.descriptor(), 2});
  Child decrypter(bed.Sm4ctl({"decrypt", "--cipher-in", cipher_in}),
                  {pipes[1].out.descriptor(), pipes[2].in.descriptor(), 2});
  File to_encrypter = std::move(pipes[0].in);
  File from_decrypter = std::move(pipes[2].out);
  pipes = {};

  auto checking = std::async(std::launch::async, [&] {
    const File source = std::move(from_decrypter);
    std::vector<uint8_t> got(kMebibyte);
    for (size_t at = 0; at < kRepeats * gibibyte.size(); at += got.size()) {
      Require(Checked(source.ReadFull(got)) == got.size() &&
                  AsText(got) == AsText(gibibyte.subspan(at % gibibyte.size(),
                                                         got.size())),
              "sm4ctl");
    }
  });
  double client = 0;
  {
    const File sink = std::move(to_encrypter);
    for (int i = 0; i < kRepeats; ++i) Check(sink.Write(gibibyte));
    client = std::max(encrypter.PeakResidentMebibytes(),
                      decrypter.PeakResidentMebibytes());
  }
  checking.get();
  encrypter.Wait();
  decrypter.Wait();
  return client;
}

}  // namespace sm4d::bench
