// Sectors through the real daemon, and a disk through nbdkit.

#include <fcntl.h>

#include <chrono>
#include <future>
#include <thread>

#include "bench/interleave.h"
#include "bench/peers/peer.h"
#include "bench/suites.h"
#include "bench/testbed.h"
#include "bench/workload.h"
#include "client/cpp/connection.h"
#include "client/cpp/disk_image.h"
#include "client/cpp/duplex.h"
#include "client/cpp/positioned_io.h"
#include "client/cpp/storage_client.h"
#include "sm4d/v1/objects.grpc.pb.h"

namespace sm4d::bench {
namespace {

namespace fs = std::filesystem;

constexpr size_t kSectorBytes = 4096;
constexpr char kWrappingKey[] = "disks";

// Imported, so that OpenSSL can be given the disks' keys.
class WrappingKey {
 public:
  explicit WrappingKey(const Testbed& bed) {
    Check(
        bed.client().ImportKey(kWrappingKey, Purpose::kAead, bytes_).status());
  }

  std::array<uint8_t, 32> Unwrap(const DiskHeader& header) const {
    const Bytes record = header.wrapped;
    const sm4::Key key(Bytes(bytes_).first<sm4::kKeyBytes>());
    std::array<uint8_t, 16> derivation = {0x00, 0x01, 0x58, 0x00};
    std::copy(&record[kRecordSaltOffset], &record[kRecordNonceOffset],
              &derivation[4]);
    const std::string aad = std::string(AsText(record.first(kRecordSaltOffset)))
                                .append(AsText(header.description()));
    std::array<uint8_t, 32> disk_key = {};
    sm4::Job job = {
        .op = sm4::Op::kDerivedGcmOpen,
        .key = &key,
        .iv = record.subspan(kRecordNonceOffset, sm4::kGcmNonceBytes),
        .aad = AsBytes(aad),
        .input = record.subspan(kRecordHeaderBytes),
        .output = disk_key,
        .derivation = derivation};
    sm4::Run({&job, 1});
    Require(job.result == sm4::Result::kOk, "making a disk's header");
    return disk_key;
  }

 private:
  const std::vector<uint8_t> bytes_ = RandomBytes(sm4::kKeyBytes);
};

struct PeerRun {
  std::vector<uint8_t> output;
  double megabytes_a_second;
  std::string name;
};

PeerRun RunOpenSsl(sm4::Op op, const std::array<uint8_t, 32>& disk_key,
                   uint64_t first_sector, Bytes input) {
  const auto peer = peers::MakeOpenSsl(op);
  if (peer == nullptr) throw std::runtime_error("this OpenSSL has no SM4-XTS");
  const sm4::Key key{std::span(disk_key).first<16>()};
  const sm4::Key tweak_key{std::span(disk_key).last<16>()};
  std::vector<uint8_t> output(input.size());
  const auto start = std::chrono::steady_clock::now();
  for (size_t at = 0; at < input.size(); at += kSectorBytes) {
    const uint64_t sector = first_sector + at / kSectorBytes;
    std::array<uint8_t, 16> tweak = {};
    for (size_t i = 0; i < sizeof(sector); ++i) tweak[i] = sector >> (8 * i);
    sm4::Job job = {.op = op,
                    .key = &key,
                    .iv = tweak,
                    .input = input.subspan(at, kSectorBytes),
                    .output = {&output[at], kSectorBytes},
                    .tweak_key = &tweak_key};
    peer->Run({&job, 1});
  }
  const std::chrono::duration<double> time =
      std::chrono::steady_clock::now() - start;
  return {std::move(output),
          static_cast<double>(input.size()) / 1e6 / time.count(), peer->name()};
}

// With as many batches in hand as a stream has pieces.
void EncryptInBatches(const StorageClient& storage, const DiskHeader& header,
                      Bytes plaintext, Bytes expected) {
  constexpr size_t kCallers = 4;
  const auto call = [&](size_t caller) {
    for (size_t at = caller * kMebibyte; at < plaintext.size();
         at += kCallers * kMebibyte) {
      const absl::Cord batch = absl::MakeCordFromExternal(
          AsText(plaintext.subspan(at, kMebibyte)), [] {});
      Require(
          Checked(storage.EncryptSectors(header, at / kSectorBytes, batch)) ==
              AsText(expected.subspan(at, kMebibyte)),
          "EncryptSectors");
    }
  };
  std::array<std::future<void>, kCallers> callers;
  for (size_t i = 0; i < kCallers; ++i) {
    callers[i] = std::async(std::launch::async, call, i);
  }
  for (auto& caller : callers) caller.get();
}

void MeasureSectors(const sm4::Backend& backend, const Report& report) {
  const Testbed bed(backend);
  const WrappingKey wrapping_key(bed);
  const StorageClient storage(bed.client());
  const std::vector<uint8_t> plaintext = RandomBytes(256 * kMebibyte);
  const DiskHeader header = Checked(
      storage.CreateDiskHeader(kWrappingKey, {.disk_bytes = plaintext.size()}));
  const std::vector<uint8_t> expected =
      RunOpenSsl(sm4::Op::kXtsIeeeEncrypt, wrapping_key.Unwrap(header), 0,
                 plaintext)
          .output;

  const auto to_echo = Checked(Checked(Connection::Create(bed.echo_socket()))
                                   ->StubFor<v1::ObjectService::Stub>());
  std::string echoed;
  const auto echo = [&] {
    echoed.clear();
    StringSource source(AsText(plaintext));
    StringSink sink(echoed);
    grpc::ClientContext call;
    Check(RunDuplex(call, *to_echo->EncryptObject(&call), {}, source, sink)
              .local);
    Require(echoed == AsText(plaintext), "the echo");
  };
  const auto seconds_a_gigabyte = [&](const Child& server, const auto& work) {
    const double before = server.CpuSeconds();
    work();
    return (server.CpuSeconds() - before) /
           static_cast<double>(plaintext.size()) * 1e9;
  };
  Workload cipher({sm4::Op::kXtsIeeeEncrypt, kSectorBytes, 16});

  std::vector<double> ours;
  std::vector<double> echoing;
  std::vector<double> ciphering;
  for (int round = 0; round < 15; ++round) {
    ours.push_back(seconds_a_gigabyte(bed.daemon(), [&] {
      EncryptInBatches(storage, header, plaintext, expected);
    }));
    echoing.push_back(seconds_a_gigabyte(bed.echo(), echo));
    ciphering.push_back(
        InterleavedSeconds({[&] { sm4::Run(backend, cipher.jobs()); }})[0] /
        static_cast<double>(cipher.bytes()) * 1e9);
  }
  report.Add({.name = "sectors/4096",
              .ours = Median(ours),
              .unit = "CPU s/GB",
              .baseline = Median(echoing) + Median(ciphering),
              .baseline_name =
                  fmt::format("the echo ({:.2f}) and the cipher alone ({:.2f})",
                              Median(echoing), Median(ciphering)),
              .lower_is_better = true,
              .target = 0.83});
}

const char kDebianTools[] = SM4D_CHECKOUT "/.toolchain/debian/storage";

std::vector<std::string> Tool(const std::string& name,
                              std::vector<std::string> arguments) {
  arguments.insert(
      arguments.begin(),
      {"/usr/bin/env",
       fmt::format("LD_LIBRARY_PATH={}/usr/lib/x86_64-linux-gnu", kDebianTools),
       fmt::format("{}/usr/bin/{}", kDebianTools, name)});
  return arguments;
}

std::string PluginPath() {
  return fs::canonical("/proc/self/exe")
      .replace_filename("nbdkit-sm4d-plugin.so");
}

constexpr size_t kDiskBytes = kGibibyte;

// In MB/s: writing, reading, and reading into a file.
using DiskSpeeds = std::array<double, 3>;

// The file "in" holds `plaintext`. This leaves the image in the file "disk".
DiskSpeeds CopyThroughNewDisk(const Testbed& bed, const std::string& cipher_in,
                              Bytes plaintext) {
  const std::string path = bed.Path("disk");
  for (const char* ending : {"", ".sock", ".pid"}) fs::remove(path + ending);
  const File quiet = Checked(File::Open("/dev/null", O_WRONLY));
  Child(bed.Sm4ctl({"disk", "create", "--key", kWrappingKey, "--size",
                    std::to_string(kDiskBytes), path}),
        {0, quiet.descriptor(), 2})
      .Wait();
  const Child nbdkit(Tool("nbdkit", {"--foreground", "--unix", path + ".sock",
                                     "--pidfile", path + ".pid", PluginPath(),
                                     path, "server=" + bed.client().address(),
                                     "cipher-in=" + cipher_in}));
  for (int waits = 0; waits < 200 && !fs::exists(path + ".pid"); ++waits) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  const std::string uri = "nbd+unix:///?socket=" + path + ".sock";
  const auto speed = [](const std::vector<std::string>& arguments) {
    return kDiskBytes / 1e6 / SecondsToRun(Tool("nbdcopy", arguments));
  };
  const DiskSpeeds speeds = {speed({"--flush", bed.Path("in"), uri}),
                             speed({uri, "null:"}),
                             speed({uri, bed.Path("out")})};
  Require(FileHolds(bed.Path("out"), plaintext), "nbdcopy");
  fs::remove(bed.Path("out"));
  return speeds;
}

bool HasNbdkit(const Report& report) {
  if (fs::exists(kDebianTools) && fs::exists(PluginPath())) return true;
  report.Note(
      "SKIPPED: nbd/*, which needs the nbdkit that `./run build` unpacks on "
      "Debian");
  return false;
}

// Each round has a new disk. OpenSSL takes a different part of the data in
// each, and so also checks what the image holds.
void MeasureDisk(const sm4::Backend& backend, const Report& report) {
  constexpr size_t kRounds = 4;
  constexpr size_t kPartBytes = kDiskBytes / kRounds;
  const Testbed bed(backend);
  const WrappingKey wrapping_key(bed);
  const std::vector<uint8_t> plaintext = RandomBytes(kDiskBytes);
  WriteFile(bed.Path("in"), plaintext);

  std::array<std::vector<double>, 3> ours;
  std::array<std::vector<double>, 2> theirs;
  std::string peer;
  for (size_t round = 0; round < kRounds; ++round) {
    const std::string path = bed.Path("disk");
    const DiskSpeeds speeds = CopyThroughNewDisk(bed, "daemon", plaintext);
    for (size_t i = 0; i < ours.size(); ++i) ours[i].push_back(speeds[i]);

    const File image = Checked(File::Open(path, O_RDONLY));
    const auto disk_key =
        wrapping_key.Unwrap(Checked(ReadHeaderCopies(image)[0]));
    const size_t at = round * kPartBytes;
    const Bytes part = Bytes(plaintext).subspan(at, kPartBytes);
    std::vector<uint8_t> stored(kPartBytes);
    Check(ReadAt(image, kDiskDataOffset + at, stored));
    fs::remove(path);
    const PeerRun encrypted =
        RunOpenSsl(sm4::Op::kXtsIeeeEncrypt, disk_key, at / kSectorBytes, part);
    const PeerRun decrypted = RunOpenSsl(sm4::Op::kXtsIeeeDecrypt, disk_key,
                                         at / kSectorBytes, stored);
    Require(
        encrypted.output == stored && AsText(decrypted.output) == AsText(part),
        "the plugin");
    theirs[0].push_back(encrypted.megabytes_a_second);
    theirs[1].push_back(decrypted.megabytes_a_second);
    peer = encrypted.name;
  }
  const char* const names[] = {"nbd/write", "nbd/read", "nbd/read-to-file"};
  for (size_t i = 0; i < ours.size(); ++i) {
    report.Add({.name = names[i],
                .ours = Median(ours[i]),
                .unit = "MB/s",
                .baseline = Median(theirs[i == 0 ? 0 : 1]),
                .baseline_name = peer + ", SM4-XTS alone on one core",
                .target = 3});
  }
}

}  // namespace

void RunStorageCases(const sm4::Backend& backend, const Report& report) {
  if (report.Wants("sectors/4096")) MeasureSectors(backend, report);
  if (!report.Wants("nbd/write") && !report.Wants("nbd/read-to-file")) return;
  if (HasNbdkit(report)) MeasureDisk(backend, report);
}

void RunClientDiskCases(const sm4::Backend& backend, const Report& report) {
  const char* const names[] = {"nbd/client-write", "nbd/client-read"};
  if (!report.Wants(names[0]) && !report.Wants(names[1])) return;
  if (!HasNbdkit(report)) return;
  const Testbed bed(backend);
  Checked(bed.client().CreateKey(kWrappingKey));
  const std::vector<uint8_t> plaintext = RandomBytes(kDiskBytes);
  WriteFile(bed.Path("in"), plaintext);
  std::array<std::vector<double>, 2> ours;
  std::array<std::vector<double>, 2> theirs;
  for (int round = 0; round < 5; ++round) {
    const DiskSpeeds here = CopyThroughNewDisk(bed, "client", plaintext);
    const DiskSpeeds there = CopyThroughNewDisk(bed, "daemon", plaintext);
    for (size_t i = 0; i < ours.size(); ++i) {
      ours[i].push_back(here[i]);
      theirs[i].push_back(there[i]);
    }
  }
  for (size_t i = 0; i < ours.size(); ++i) {
    report.Add({.name = names[i],
                .ours = Median(ours[i]),
                .unit = "MB/s",
                .baseline = Median(theirs[i]),
                .baseline_name = "the daemon's road",
                .target = 1.8});
  }
}

}  // namespace sm4d::bench
