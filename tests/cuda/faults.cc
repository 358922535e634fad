// Injects single faults into loads on the stand-in, and counts what comes of
// them. The CPU's sampling is off, so only the device's own check can find one.
//
//   gpu_faults checked|unchecked ROUNDS   a round has each kind on each road
//   gpu_faults calls                      the CUDA calls of one checked GCM
//   load
//
// Each line of output is a name and a count.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <iostream>
#include <map>

#include "cpu/kernel.h"
#include "cuda/checks/job_set.h"
#include "cuda/checks/must.h"
#include "cuda/lane.h"
#include "sm4/gpu/device_opener.h"
#include "tests/cuda/stand_in/controls.h"

namespace sm4::gpu::checks {
namespace {

using stand_in::Operation;
using Bytes = std::span<uint8_t>;

// A bit flips in what such an operation wrote, or the operation is skipped.
enum class Site : uint8_t { kText, kKey, kTable, kKernel, kDownload, kSkipped };
constexpr int kSites = 6;

// The exit status of a trial.
enum class End : uint8_t { kHarmless, kCaught, kWrong, kNotInjected };

constexpr size_t kLoadBytes = kTileBytes;
constexpr unsigned kSecondsForATrial = 60;

class Saboteur {
 public:
  // It strikes the operation with that number, of those that suit the site.
  Saboteur(Site site, size_t victim, const Key& key, uint64_t seed)
      : site_(site), victim_(victim), random_(seed) {
    BestBackend().kernel->expand_key(key.bytes().data(), round_keys_);
  }

  size_t suitable() const { return suitable_; }
  bool has_struck() const { return has_struck_; }

  void operator()(const Operation& operation) {
    using enum Operation::Kind;
    const bool is_kernel = operation.kind == kKernel;
    if (site_ == Site::kSkipped) {
      if (!IsVictim()) return operation.run();
      has_struck_ = true;
    } else if (site_ == Site::kKernel && is_kernel && IsVictim()) {
      SpoilKernel(operation);
    } else {
      operation.run();
      const Bytes part = PartFor(operation);
      if (!part.empty() && IsVictim()) Flip(part[random_() % part.size()]);
    }
  }

 private:
  bool IsVictim() { return suitable_++ == victim_; }

  void Flip(uint8_t& byte) {
    byte ^= 1 << random_() % 8;
    has_struck_ = true;
  }

  // A table is the upload that has the keys, which come last in it.
  Bytes PartFor(const Operation& operation) const {
    const Bytes all = operation.destination;
    if (operation.kind != Operation::Kind::kUpload) {
      return site_ == Site::kDownload ? all : Bytes();
    }
    const auto* keys = static_cast<uint8_t*>(
        memmem(all.data(), all.size(), &round_keys_, sizeof(round_keys_)));
    if (keys == nullptr) return site_ == Site::kText ? all : Bytes();
    if (site_ == Site::kKey) return all.subspan(keys - all.data());
    return site_ == Site::kTable ? all.first(keys - all.data()) : Bytes();
  }

  void SpoilKernel(const Operation& kernel) {
    const std::vector<Bytes> memory = stand_in::DeviceMemory();
    std::vector<std::vector<uint8_t>> before;
    before.reserve(memory.size());
    for (const Bytes now : memory) before.emplace_back(now.begin(), now.end());
    kernel.run();
    std::vector<uint8_t*> written;
    for (size_t i = 0; i < memory.size(); ++i) {
      constexpr size_t kStep = 512;
      for (size_t at = 0; at < memory[i].size(); at += kStep) {
        const size_t size = std::min(kStep, memory[i].size() - at);
        if (std::memcmp(&memory[i][at], &before[i][at], size) == 0) continue;
        for (size_t j = at; j < at + size; ++j) {
          if (memory[i][j] != before[i][j]) written.push_back(&memory[i][j]);
        }
      }
    }
    if (!written.empty()) Flip(*written[random_() % written.size()]);
  }

  const Site site_;
  const size_t victim_;
  std::mt19937_64 random_;
  RoundKeys round_keys_;
  size_t suitable_ = 0;
  bool has_struck_ = false;
};

struct Road {
  Op op;
  // Into device memory, as tensors go. Otherwise from host to host.
  bool by_opener = false;
};

constexpr Road kRoads[] = {
    {Op::kCtr},          {Op::kGcmSeal},
    {Op::kGcmOpen},      {Op::kXtsIeeeEncrypt},
    {Op::kXtsGbDecrypt}, {Op::kCbcDecrypt},
    {Op::kEcbDecrypt},   {Op::kGcmOpen, /*by_opener=*/true}};

// One Job, with all that a road needs to run it.
class Load {
 public:
  Load(Road road, bool checked)
      : set_({{{.op = road.op, .size = 1504, .aad_size = 20}}},
             [](Job& job) { sm4::Run({&job, 1}); }) {
    if (!road.by_opener) {
      Must(lane_.Init({.load_bytes = kLoadBytes,
                       .max_gcm_bytes = kLoadBytes,
                       .checked = checked}));
      return;
    }
    Must(DeviceOpener::Create(
        {.buffer_bytes = kLoadBytes, .max_jobs = 1, .checked = checked},
        opener_));
    Must(CreateStream(stream_));
    Must(Allocate(job_.output.size(), tensor_));
  }

  const Key& key() const { return *job_.key; }

  // Whether it says that all went well.
  bool Run() { return opener_ != nullptr ? RunOpener() : RunLane(); }

  bool IsRight() const {
    try {
      set_.Verify({&job_, 1}, memory_);
      return true;
    } catch (const std::runtime_error&) {
      return false;
    }
  }

 private:
  bool RunLane() {
    lane_.Add(job_, 0, /*direct_output=*/false);
    lane_.Stage();
    Must(lane_.Execute());
    return !lane_.Deliver(/*on_cpu_too=*/false);
  }

  bool RunOpener() {
    Job job = job_;
    job.input = opener_->buffer().first(job.input.size());
    std::ranges::copy(job_.input, opener_->buffer().begin());
    const Destination to = {0, {tensor_.get(), job.output.size()}};
    Must(opener_->Enqueue({&job, 1}, {&to, 1}, stream_.get()));
    if (opener_->Finish()) return false;
    std::ranges::copy(to.memory, job_.output.begin());
    job_.result = job.result;
    return true;
  }

  const JobSet set_;
  std::vector<uint8_t> memory_{set_.before().begin(), set_.before().end()};
  Job job_ = set_.JobsAt(memory_.data())[0];
  Lane lane_;
  std::unique_ptr<DeviceOpener> opener_;
  Stream stream_;
  DeviceBytes tensor_;
};

// How many operations of a load suit each site.
std::vector<size_t> CountVictims(Road road, bool checked) {
  Load load(road, checked);
  std::vector<Saboteur> watchers;
  watchers.reserve(kSites);
  for (int site = 0; site < kSites; ++site) {
    watchers.emplace_back(static_cast<Site>(site), SIZE_MAX, load.key(), 0);
  }
  stand_in::Intercept([&](Operation operation) {
    std::exchange(operation.run, [] {})();
    for (Saboteur& watcher : watchers) watcher(operation);
  });
  const bool ran = load.Run();
  stand_in::Intercept(nullptr);
  if (!ran || !load.IsRight()) throw std::runtime_error("a sound load failed");
  std::vector<size_t> counts(kSites);
  std::ranges::transform(watchers, counts.begin(), &Saboteur::suitable);
  return counts;
}

// In a process of its own, since a spoiled address may be followed.
[[noreturn]] void Try(Road road, bool checked, Site site, size_t victim,
                      uint64_t seed) {
  alarm(kSecondsForATrial);
  Load load(road, checked);
  Saboteur saboteur(site, victim, load.key(), seed);
  stand_in::Intercept(std::ref(saboteur));
  End end = End::kCaught;
  if (load.Run()) end = load.IsRight() ? End::kHarmless : End::kWrong;
  _exit(static_cast<int>(saboteur.has_struck() ? end : End::kNotInjected));
}

void Inject(bool checked, size_t rounds) {
  std::map<End, size_t> ends;
  size_t running = 0;
  const auto await_one = [&] {
    int status = 0;
    wait(&status);
    --running;
    // A device would have stopped with an error, and released nothing.
    ++ends[WIFEXITED(status) ? static_cast<End>(WEXITSTATUS(status))
                             : End::kCaught];
  };
  uint64_t seed = 0;
  for (const Road road : kRoads) {
    const std::vector<size_t> victims = CountVictims(road, checked);
    for (size_t i = 0; i < rounds * kSites; ++i, ++seed, ++running) {
      if (running == 2) await_one();
      const pid_t child = fork();
      if (child < 0) throw std::runtime_error("cannot start a process");
      if (child != 0) continue;
      Try(road, checked, static_cast<Site>(i % kSites),
          i / kSites % victims[i % kSites], seed);
    }
  }
  while (running > 0) await_one();
  std::cout << "injected " << seed - ends[End::kNotInjected] << "\ncaught "
            << ends[End::kCaught] << "\nwrong " << ends[End::kWrong] << '\n';
}

// As a job sends it: scattered, in both directions, and under several keys.
void CountCalls() {
  std::vector<Spec> specs;
  specs.reserve(4);
  for (size_t i = 0; i < 4; ++i) {
    specs.push_back({.op = i % 2 == 0 ? Op::kGcmSeal : Op::kGcmOpen,
                     .size = 70'000,
                     .key = i % 3,
                     .input_gap = 3});
  }
  const JobSet set(specs, [](Job& job) { Run({&job, 1}); });
  std::shared_ptr<PinnedMemory> memory;
  Must(PinnedMemory::Create(set.before().size(), memory));
  std::ranges::copy(set.before(), memory->bytes().begin());
  std::vector<Job> jobs = set.JobsAt(memory->bytes().data());
  const auto engine = Engine::Open(
      0,
      {.lanes = 1, .hang_timeout = std::chrono::minutes(1), .pinned = memory});
  const size_t before = stand_in::CallsMade();
  MustRun(*engine, jobs);
  std::cout << "calls " << stand_in::CallsMade() - before << '\n';
  set.Verify(jobs, memory->bytes());
}

int Main(std::span<const std::string> words) {
  if (words.size() == 1 && words[0] == "calls") {
    CountCalls();
  } else if (words.size() == 2 && words[0].ends_with("checked")) {
    Inject(words[0] == "checked", std::stoul(words[1]));
  } else {
    throw std::runtime_error("give `calls`, or `[un]checked ROUNDS`");
  }
  return 0;
}

}  // namespace
}  // namespace sm4::gpu::checks

int main(int argc, char** argv) {
  return sm4::gpu::checks::RunMain("gpu_faults", sm4::gpu::checks::Main, argc,
                                   argv);
}
