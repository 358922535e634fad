// The cipher in the client, with keys from the real daemon.

#include <fcntl.h>

#include <cstdlib>
#include <functional>
#include <map>

#include "bench/interleave.h"
#include "bench/openssl_enc.h"
#include "bench/peak_memory.h"
#include "bench/suites.h"
#include "bench/testbed.h"
#include "bench/workload.h"
#include "client/cpp/access_admin.h"

namespace sm4d::bench {
namespace {

using Words = std::vector<std::string>;

// Makes a certificate in the folder of `other`, which must outlive this.
class TlsTestbed {
 public:
  TlsTestbed(const sm4::Backend& backend, const Testbed& other)
      : address_(FreeLoopbackAddress()),
        certificate_(other.Path("tls.crt")),
        bed_(backend, Settings(other.Path("tls.key"))) {
    const AccessAdmin admin(bed_.client());
    const std::string operations[] = {"encrypt", "decrypt", "client-cipher"};
    Check(admin.AddGrants("bench", operations, Testbed::kKey));
    WriteFile(bed_.Path("token"),
              AsBytes(Checked(admin.CreateToken("bench")).token()));
  }

  const Testbed& bed() const { return bed_; }

  Words Sm4ctl(Words arguments) const {
    arguments.insert(arguments.begin(),
                     {bed_.Sm4ctl({})[0], "--server", address_, "--ca-file",
                      certificate_, "--token-file", bed_.Path("token")});
    return arguments;
  }

 private:
  std::string Settings(const std::string& key) const {
    const File nowhere = Checked(File::Open("/dev/null", O_WRONLY));
    Child({SM4D_OPENSSL_COMMAND, "req", "-x509", "-newkey", "ec", "-pkeyopt",
           "ec_paramgen_curve:P-256", "-noenc", "-subj", "/CN=sm4d", "-addext",
           "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate_},
          {0, 1, nowhere.descriptor()})
        .Wait();
    return fmt::format("listen = '{}'\n[tls]\ncert = '{}'\nkey = '{}'\n",
                       address_, certificate_, key);
  }

  const std::string address_;
  const std::string certificate_;
  const Testbed bed_;
};

// A command that writes the file "out".
struct FileCommand {
  std::string name;
  Words command;
  // Another, which turns that into the plaintext in the file "back". If empty,
  // it is the plaintext itself.
  Words reverse;
};

// The median speed of each in MB/s, by name.
std::map<std::string, double> TimeInTurns(const Testbed& bed,
                                          const std::vector<FileCommand>& sides,
                                          Bytes plaintext) {
  constexpr int kRounds = 7;
  std::map<std::string, std::vector<double>> seconds;
  for (int round = 0; round < kRounds; ++round) {
    for (const FileCommand& side : sides) {
      // A virtual machine is several times as slow with pages that have long
      // been free. So each side gets those that the one before it just had.
      std::filesystem::remove(bed.Path("out"));
      seconds[side.name].push_back(SecondsToRun(side.command));
      if (side.reverse.empty()) {
        Require(FileHolds(bed.Path("out"), plaintext), side.name);
      } else {
        SecondsToRun(side.reverse);
        Require(FileHolds(bed.Path("back"), plaintext), side.name);
        std::filesystem::remove(bed.Path("back"));
      }
    }
  }
  std::map<std::string, double> speeds;
  for (const auto& [name, samples] : seconds) {
    speeds[name] =
        static_cast<double>(plaintext.size()) / 1e6 / Median(samples);
  }
  return speeds;
}

void MeasureFiles(const sm4::Backend& backend, Bytes plaintext,
                  const Report& report) {
  const Testbed files(backend);
  const TlsTestbed tls(backend, files);
  const Testbed& bed = tls.bed();
  const std::string in = files.Path("in");
  const std::string object = files.Path("object");
  const std::string out = files.Path("out");
  const std::string back = files.Path("back");
  const OpenSslEnc aes(files.Path("password"), "-aes-128-ctr");
  WriteFile(in, plaintext);
  // The daemon makes what the client opens, and opens what the client makes.
  SecondsToRun(bed.Sm4ctl({"encrypt", "--cipher-in=daemon", "--key",
                           Testbed::kKey, "-o", object, in}));
  const std::string backup = files.Path("backup");
  const File quiet = Checked(File::Open("/dev/null", O_WRONLY));
  Child(bed.Sm4ctl({"backup", "create", "-o", backup}),
        {0, quiet.descriptor(), 2})
      .Wait();
  const Words open_in_daemon =
      bed.Sm4ctl({"decrypt", "--cipher-in=daemon", "-o", back, out});
  const Words encrypt = {
      "encrypt", "--cipher-in=auto", "--key", Testbed::kKey, "-o", out, in};
  const Words decrypt = {"decrypt", "--cipher-in=auto", "-o", out, object};

  auto speeds = TimeInTurns(
      files,
      {{"cp", {"/bin/cp", in, out}},
       {"encrypt", bed.Sm4ctl(encrypt), open_in_daemon},
       {"decrypt", bed.Sm4ctl(decrypt)},
       {"recover", bed.Sm4ctl({"decrypt", "--backup", backup, "--root-key",
                               bed.Path("state/root.key"), "-o", out, object})},
       {"openssl", aes.Command({"-bufsize", "262144", "-in", in, "-out", out}),
        aes.Command({"-d", "-bufsize", "262144", "-in", out, "-out", back})},
       {"tls-encrypt", tls.Sm4ctl(encrypt), open_in_daemon},
       {"tls-decrypt", tls.Sm4ctl(decrypt)}},
      plaintext);

  const bool has_gfni = backend.name.starts_with("gfni");
  const auto add = [&](const char* name, double ours, const std::string& peer,
                       std::optional<double> target) {
    report.Add({.name = name,
                .ours = ours,
                .unit = "MB/s",
                .baseline = speeds[peer],
                .baseline_name = peer == "cp" ? peer : aes.Name(),
                .target = target});
  };
  add("file/encrypt", speeds["encrypt"], "cp", has_gfni ? 0.7 : 0.5);
  add("file/decrypt", speeds["decrypt"], "cp", has_gfni ? 0.7 : 0.5);
  add("file/recover", speeds["recover"], "cp", has_gfni ? 0.7 : 0.5);
  add("file/aes", std::min(speeds["encrypt"], speeds["decrypt"]), "openssl",
      has_gfni ? 1.3 : 0.9);
  add("file/tls", std::min(speeds["tls-encrypt"], speeds["tls-decrypt"]), "cp",
      has_gfni ? std::optional(0.65) : std::nullopt);
}

void MeasureLeasedRecords(const Testbed& bed, const Report& report) {
  const Client here = Checked(Client::Connect(
      {.address = bed.client().address(), .cipher_in = CipherIn::kClient}));
  const std::string value(AsText(RandomBytes(32)));
  std::string leased;
  std::string plain;
  const std::vector<double> seconds = InterleavedSeconds(
      {[&] { leased = Checked(here.EncryptRecord(Testbed::kKey, value)); },
       [&] {
         plain = Checked(bed.client().EncryptRecord(Testbed::kKey, value));
       }});
  Require(leased[0] == kLeasedRecordType &&
              Checked(bed.client().DecryptRecord(leased)) == value &&
              Checked(here.DecryptRecord(plain)) == value,
          "a leased record");
  report.Add({.name = "cpp/record",
              .ours = 1 / seconds[0],
              .unit = "calls/s",
              .baseline = 1 / seconds[1],
              .baseline_name = "the same through the daemon"});
}

}  // namespace

void RunClientSuite(const sm4::Backend& backend, const Report& report) {
  setenv("SM4D_CPU_BACKEND", std::string(backend.name).c_str(), /*replace=*/1);
  report.Note(fmt::format("backend {}; two cores; needs 5 GB in /dev/shm",
                          backend.name));
  report.PrintHeading();
  if (report.Wants("file/encrypt") || report.Wants("file/decrypt") ||
      report.Wants("file/recover") || report.Wants("file/aes") ||
      report.Wants("file/tls")) {
    MeasureFiles(backend, RandomBytes(kGibibyte), report);
  }
  if (report.Wants("file/memory")) {
    report.Add({.name = "file/memory",
                .ours = PeakMebibytesOfSm4ctl(Testbed(backend), "client",
                                              RandomBytes(kGibibyte)),
                .unit = "MiB",
                .lower_is_better = true,
                .target = 64});
  }
  if (report.Wants("cpp/record")) {
    MeasureLeasedRecords(Testbed(backend), report);
  }
  RunPythonCases(backend, report);
  RunClientDiskCases(backend, report);
}

}  // namespace sm4d::bench
