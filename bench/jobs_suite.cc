// Batch jobs on a folder in memory, each timed as a whole sm4ctl command.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "bench/openssl_enc.h"
#include "bench/suites.h"
#include "bench/testbed.h"
#include "bench/workload.h"
#include "client/cpp/job_client.h"

namespace sm4d::bench {
namespace {

constexpr int kJobRounds = 5;
constexpr char kStoreSettings[] = "[stores.bench]\npath = \".\"\n";

struct TreeShape {
  size_t files() const { return folders * files_in_folder; }
  std::string NameOf(size_t file) const {
    return fmt::format("{}/{}", file / files_in_folder, file);
  }

  size_t folders;
  size_t files_in_folder;
  size_t file_bytes;
};
constexpr TreeShape kLargeFiles = {1, 64, 32 * kMebibyte};
constexpr TreeShape kSmallFiles = {100, 1000, 4 * kKibibyte};

// A daemon, and a tree of objects in its store.
class ObjectTree {
 public:
  ObjectTree(const sm4::Backend& backend, const TreeShape& shape)
      : bed_(backend, kStoreSettings),
        shape_(shape),
        noise_(RandomBytes(shape.file_bytes + shape.files())) {
    for (size_t file = 0; file < shape.files(); ++file) {
      const std::filesystem::path path =
          bed_.Path("plain/" + shape.NameOf(file));
      if (file % shape.files_in_folder == 0) {
        create_directories(path.parent_path());
      }
      WriteFile(path, ContentOf(file));
    }
    SecondsOfJob({"encrypt", "bench:plain", "--key", Testbed::kKey, "--to",
                  "bench:tree"});
    std::filesystem::remove_all(bed_.Path("plain"));
  }

  const Testbed& bed() const { return bed_; }
  Bytes ContentOf(size_t file) const {
    return Bytes(noise_).subspan(file, shape_.file_bytes);
  }

  // In place, to a new version of the key.
  double SecondsToMove(const std::string& kind) const {
    Check(bed_.client().RotateKey(Testbed::kKey).status());
    return SecondsOfJob({kind, "bench:tree"});
  }

  double SecondsToCopy() const {
    const double seconds =
        SecondsToRun({"/bin/cp", "-r", bed_.Path("tree"), bed_.Path("copy")});
    std::filesystem::remove_all(bed_.Path("copy"));
    return seconds;
  }

  // Every object opens under the newest version, and some are compared.
  void CheckObjects() const {
    SecondsOfJob({"verify", "bench:tree"});
    const v1::Job job = Checked(JobClient(bed_.client()).List()).front();
    const auto newest =
        Checked(bed_.client().GetKey(Testbed::kKey)).versions_size();
    Require(
        job.keys_size() == 1 && std::cmp_equal(job.keys(0).version(), newest),
        "a job");
    for (size_t file = 0; file < shape_.files(); file += shape_.files() / 4) {
      SecondsToRun(bed_.Sm4ctl({"decrypt", "-o", bed_.Path("out"),
                                bed_.Path("tree/" + shape_.NameOf(file))}));
      Require(
          std::ranges::equal(ReadAndRemove(bed_.Path("out")), ContentOf(file)),
          "a job");
    }
  }

 private:
  double SecondsOfJob(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {"job", "run"});
    const File null = Checked(File::Open("/dev/null", O_WRONLY));
    const auto start = std::chrono::steady_clock::now();
    Child(bed_.Sm4ctl(arguments), {0, null.descriptor(), null.descriptor()})
        .Wait();
    const std::chrono::duration<double> seconds =
        std::chrono::steady_clock::now() - start;
    const v1::Job job = Checked(JobClient(bed_.client()).List()).front();
    Require(job.counts().changed_objects() == shape_.files(), "a job");
    return seconds.count();
  }

  const Testbed bed_;
  const TreeShape shape_;
  const std::vector<uint8_t> noise_;
};

// Only the commands are timed. Each file is made just before its turn.
double SecondsForOpenSslPipes(const ObjectTree& tree) {
  const Testbed& bed = tree.bed();
  const OpenSslEnc old_key(bed.Path("old password"));
  const OpenSslEnc new_key(bed.Path("new password"));
  std::chrono::duration<double> seconds{};
  for (size_t file = 0; file < kLargeFiles.files(); ++file) {
    const Bytes plaintext = tree.ContentOf(file);
    WriteFile(bed.Path("in"),
              old_key.Apply({plaintext.begin(), plaintext.end()}));
    std::array<int, 2> ends = {};
    Require(pipe2(ends.data(), O_CLOEXEC) == 0, "pipe");
    const auto start = std::chrono::steady_clock::now();
    Child opening(old_key.Command({"-d", "-in", bed.Path("in")}),
                  {0, ends[1], 2});
    Child sealing(new_key.Command({"-out", bed.Path("out")}), {ends[0], 1, 2});
    close(ends[0]);
    close(ends[1]);
    opening.Wait();
    sealing.Wait();
    seconds += std::chrono::steady_clock::now() - start;
    Require(std::ranges::equal(new_key.Apply(ReadAndRemove(bed.Path("out"))),
                               plaintext),
            "openssl");
  }
  return seconds.count();
}

void MeasureMove(const ObjectTree& tree, Measurement result, double amount,
                 int rounds, const std::function<double()>& seconds_of_peer,
                 const Report& report) {
  if (!report.Wants(result.name)) return;
  std::vector<double> ours;
  std::vector<double> theirs;
  for (int round = 0; round < rounds; ++round) {
    ours.push_back(
        tree.SecondsToMove(result.name.substr(0, result.name.find('/'))));
    theirs.push_back(seconds_of_peer());
  }
  tree.CheckObjects();
  result.ours = amount / Median(ours);
  result.baseline = amount / Median(theirs);
  report.Add(result);
}

void MeasureLargeFiles(const sm4::Backend& backend, const Report& report) {
  if (!report.Wants("reencrypt/large") && !report.Wants("rewrap/large")) return;
  const ObjectTree tree(backend, kLargeFiles);
  const double megabytes = kLargeFiles.files() * kLargeFiles.file_bytes / 1e6;
  MeasureMove(
      tree,
      {.name = "reencrypt/large",
       .unit = "MB/s",
       .baseline_name =
           OpenSslEnc(tree.bed().Path("password")).Name() + ", piped",
       .target = 6},
      megabytes, 3, [&] { return SecondsForOpenSslPipes(tree); }, report);
  MeasureMove(
      tree,
      {.name = "rewrap/large",
       .unit = "MB/s",
       .baseline_name = "cp -r",
       .target = 20},
      megabytes, kJobRounds, [&] { return tree.SecondsToCopy(); }, report);
}

void MeasureSmallFiles(const sm4::Backend& backend, const Report& report) {
  if (!report.Wants("reencrypt/small") && !report.Wants("rewrap/small")) return;
  const ObjectTree tree(backend, kSmallFiles);
  for (const auto& [name, target] :
       {std::pair("reencrypt/small", 0.7), {"rewrap/small", 1.2}}) {
    MeasureMove(
        tree,
        {.name = name,
         .unit = "files/s",
         .baseline_name = "cp -r",
         .target = target},
        kSmallFiles.files(), kJobRounds, [&] { return tree.SecondsToCopy(); },
        report);
  }
}

// The peak of a daemon that encrypts and then re-encrypts so many objects.
double PeakMebibytesFor(const sm4::Backend& backend, size_t folders) {
  const ObjectTree tree(backend, {folders, 1000, 0});
  tree.SecondsToMove("reencrypt");
  return tree.bed().daemon().PeakResidentMebibytes();
}

void MeasureJobMemory(const sm4::Backend& backend, const Report& report) {
  if (!report.Wants("memory/100000") && !report.Wants("memory/1000000")) return;
  const double fewer = PeakMebibytesFor(backend, 100);
  report.Add({.name = "memory/100000",
              .ours = fewer,
              .unit = "MiB",
              .lower_is_better = true,
              .target = 512});
  report.Add({.name = "memory/1000000",
              .ours = PeakMebibytesFor(backend, 1000),
              .unit = "MiB",
              .baseline = fewer,
              .baseline_name = "100,000 objects",
              .lower_is_better = true,
              .target = 1 / 1.1});
}

}  // namespace

void RunJobsSuite(const sm4::Backend& backend, const Report& report) {
  report.Note(fmt::format("backend {}; needs 5 GB in /dev/shm", backend.name));
  report.PrintHeading();
  MeasureLargeFiles(backend, report);
  MeasureSmallFiles(backend, report);
  MeasureJobMemory(backend, report);
}

}  // namespace sm4d::bench
