// Whole objects through the real daemon.

#include <chrono>
#include <csignal>

#include "bench/interleave.h"
#include "bench/openssl_enc.h"
#include "bench/peak_memory.h"
#include "bench/suites.h"
#include "bench/testbed.h"
#include "bench/workload.h"
#include "client/cpp/connection.h"
#include "client/cpp/duplex.h"
#include "sm4d/v1/objects.grpc.pb.h"

namespace sm4d::bench {
namespace {

void MeasureCommandLine(const Testbed& bed, Bytes plaintext,
                        const Report& report) {
  const std::string in = bed.Path("in");
  const std::string object = bed.Path("object");
  const std::string out = bed.Path("out");
  const OpenSslEnc peer(bed.Path("password"));
  WriteFile(in, plaintext);

  std::vector<double> encrypting;
  std::vector<double> decrypting;
  std::vector<double> openssl;
  for (int round = 0; round < 3; ++round) {
    encrypting.push_back(
        SecondsToRun(bed.Sm4ctl({"encrypt", "--cipher-in=daemon", "--key",
                                 Testbed::kKey, "-o", object, in})));
    decrypting.push_back(SecondsToRun(
        bed.Sm4ctl({"decrypt", "--cipher-in=daemon", "-o", out, object})));
    std::filesystem::remove(object);
    Require(std::ranges::equal(ReadAndRemove(out), plaintext), "sm4ctl");
    openssl.push_back(SecondsToRun(peer.Command({"-in", in, "-out", out})));
    Require(std::ranges::equal(peer.Apply(ReadAndRemove(out)), plaintext),
            "openssl");
  }
  std::filesystem::remove(in);

  const double megabytes = static_cast<double>(plaintext.size()) / 1e6;
  Measurement result = {.name = "stream/cli",
                        .ours = megabytes / Median(encrypting),
                        .unit = "MB/s",
                        .baseline = megabytes / Median(openssl),
                        .baseline_name = peer.Name(),
                        .target = 6};
  report.Add(result);
  result.name = "stream/cli-decrypt";
  result.ours = megabytes / Median(decrypting);
  result.target.reset();
  report.Add(result);
}

// Compares all that it is given with what it should be given.
class CheckingSink : public Sink {
 public:
  explicit CheckingSink(std::string_view expected) : rest_(expected) {}

  absl::Status Write(const absl::Cord& data) override {
    const std::string_view expected = rest_.substr(0, data.size());
    rest_.remove_prefix(expected.size());
    return data == expected ? absl::OkStatus()
                            : absl::DataLossError("wrong output");
  }

 private:
  std::string_view rest_;
};

void MeasureDaemonCpu(const Testbed& bed, const sm4::Backend& backend,
                      Bytes bytes, const Report& report) {
  const std::string_view plaintext = AsText(bytes);
  const auto seconds_a_gigabyte = [&](const Child& server,
                                      std::string_view input, Sink&& sink,
                                      const auto& call) {
    StringSource source(input);
    const double before = server.CpuSeconds();
    Check(call(source, sink));
    return (server.CpuSeconds() - before) / static_cast<double>(bytes.size()) *
           1e9;
  };
  const auto encrypt = [&](Source& source, Sink& sink) {
    return bed.client().EncryptObject(Testbed::kKey, "", source, sink);
  };
  const auto decrypt = [&](Source& source, Sink& sink) {
    return bed.client().DecryptObject("", source, sink);
  };
  const auto to_echo = Checked(Checked(Connection::Create(bed.echo_socket()))
                                   ->StubFor<v1::ObjectService::Stub>());
  const auto echo = [&](Source& source, Sink& sink) {
    grpc::ClientContext call;
    const DuplexOutcome outcome =
        RunDuplex(call, *to_echo->EncryptObject(&call), {}, source, sink);
    Require(outcome.bytes_received == bytes.size(), "the echo");
    return outcome.local;
  };
  Workload chunk({sm4::Op::kGcmSeal, kChunkBytes});

  std::string object(2 * plaintext.size(), '\0');  // Touched before the timing.
  std::vector<double> encrypting;
  std::vector<double> decrypting;
  std::vector<double> echoing;
  std::vector<double> ciphering;
  for (int round = 0; round < 9; ++round) {
    object.clear();
    encrypting.push_back(seconds_a_gigabyte(bed.daemon(), plaintext,
                                            StringSink(object), encrypt));
    echoing.push_back(seconds_a_gigabyte(bed.echo(), plaintext,
                                         CheckingSink(plaintext), echo));
    decrypting.push_back(seconds_a_gigabyte(bed.daemon(), object,
                                            CheckingSink(plaintext), decrypt));
    ciphering.push_back(
        InterleavedSeconds({[&] { sm4::Run(backend, chunk.jobs()); }})[0] /
        kChunkBytes * 1e9);
  }
  Measurement result = {.name = "stream/cpu",
                        .ours = Median(encrypting),
                        .unit = "CPU s/GB",
                        .baseline = Median(echoing) + Median(ciphering),
                        .baseline_name = fmt::format(
                            "the echo ({:.2f}) and the cipher alone ({:.2f})",
                            Median(echoing), Median(ciphering)),
                        .lower_is_better = true,
                        .target = 0.83};
  report.Add(result);
  result.name = "stream/cpu-decrypt";
  result.ours = Median(decrypting);
  result.target.reset();
  report.Add(result);
}

// On a daemon that has done nothing else.
void MeasureMemory(const sm4::Backend& backend, Bytes gibibyte,
                   const Report& report) {
  const Testbed bed(backend);
  const double client = PeakMebibytesOfSm4ctl(bed, "daemon", gibibyte);
  report.Add({.name = "stream/memory-daemon",
              .ours = bed.daemon().PeakResidentMebibytes(),
              .unit = "MiB",
              .lower_is_better = true,
              .target = 128});
  report.Add({.name = "stream/memory-client",
              .ours = client,
              .unit = "MiB",
              .lower_is_better = true,
              .target = 128});
}

}  // namespace

void RunServiceSuite(const sm4::Backend& backend, const Report& report) {
  std::signal(SIGPIPE, SIG_IGN);
  report.Note(fmt::format("backend {}; daemon and clients share two cores",
                          backend.name));
  report.PrintHeading();
  if (report.Wants("stream/cli-decrypt")) {
    MeasureCommandLine(Testbed(backend), RandomBytes(kGibibyte), report);
  }
  if (report.Wants("stream/cpu-decrypt")) {
    MeasureDaemonCpu(Testbed(backend), backend, RandomBytes(kGibibyte), report);
  }
  if (report.Wants("stream/memory-daemon") ||
      report.Wants("stream/memory-client")) {
    MeasureMemory(backend, RandomBytes(kGibibyte), report);
  }
  RunStorageCases(backend, report);
  RunIngestCases(backend, report);
  RunCallCases(backend, report);
  RunChangeCases(backend, report);
}

}  // namespace sm4d::bench
