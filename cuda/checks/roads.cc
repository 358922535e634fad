#include <algorithm>

#include "cuda/checks/comparisons.h"
#include "cuda/checks/must.h"
#include "cuda/launcher.h"
#include "sm4/gpu/device_opener.h"

namespace sm4::gpu::checks {
namespace {

// `run` enqueues the Jobs, and waits for them.
void VerifyOnDevice(const JobSet& set, const auto& run) {
  const size_t size = set.before().size();
  std::shared_ptr<PinnedMemory> host;
  DeviceBytes device;
  Stream stream;
  Must(PinnedMemory::Create(size, host));
  Must(Allocate(size, device));
  Must(CreateStream(stream));
  std::vector<Job> jobs = set.JobsAt(device.get());

  std::ranges::copy(set.before(), host->bytes().begin());
  Must(cudaMemcpyAsync(device.get(), host->bytes().data(), size,
                       cudaMemcpyHostToDevice, stream.get()));
  run(jobs, stream.get());
  Must(cudaMemcpyAsync(host->bytes().data(), device.get(), size,
                       cudaMemcpyDeviceToHost, stream.get()));
  Must(cudaStreamSynchronize(stream.get()));
  set.Verify(jobs, host->bytes());
}

Road ByDeviceCipher(KernelChoice kernel) {
  return {"device_" + std::string(NameOf(kernel)), true,
          [kernel](const JobSet& set) {
            std::unique_ptr<DeviceCipher> cipher;
            Must(DeviceCipher::Create({.kernel = kernel}, cipher));
            VerifyOnDevice(set, [&](std::span<Job> jobs, cudaStream_t stream) {
              Must(cipher->Enqueue(jobs, stream));
              Must(cipher->Finish());
            });
          }};
}

Road ByVariant(const std::string& name, KernelChoice kernel, Variant variant) {
  return {"device_" + name, true, [=](const JobSet& set) {
            Launcher launcher;
            Must(launcher.Init({.kernel = kernel}, variant));
            VerifyOnDevice(set, [&](std::span<Job> jobs, cudaStream_t stream) {
              Must(launcher.Load(jobs));
              Must(launcher.Enqueue(stream));
              Must(cudaStreamSynchronize(stream));
              Must(launcher.Collect(jobs));
            });
          }};
}

Road ByOpener() {
  const auto verify = [](const JobSet& set) {
    std::unique_ptr<DeviceOpener> opener;
    Must(DeviceOpener::Create(
        {.buffer_bytes = set.before().size() + kTileBytes, .max_jobs = 8192},
        opener));
    std::ranges::copy(set.before(), opener->buffer().begin());
    VerifyOnDevice(set, [&](std::span<Job> jobs, cudaStream_t stream) {
      const std::vector<Job> on_host = set.JobsAt(opener->buffer().data());
      std::vector<Destination> destinations;
      for (size_t i = 0, offset = 0; i < jobs.size(); ++i) {
        jobs[i].input = on_host[i].input;
        destinations.push_back({offset, jobs[i].output});
        offset += jobs[i].output.size();
      }
      Must(opener->Enqueue(jobs, destinations, stream));
      Must(opener->Finish());
    });
  };
  return {"opener", false, verify, /*only_opens=*/true};
}

// Loads are small, so that there are several, and long Jobs are cut.
Road ByEngine(const std::string& name, bool pinned) {
  return {"engine_" + name, false, [pinned](const JobSet& set) {
            const size_t size = set.before().size();
            std::shared_ptr<PinnedMemory> memory;
            Must(PinnedMemory::Create(size, memory));
            std::ranges::copy(set.before(), memory->bytes().begin());
            std::vector<Job> jobs = set.JobsAt(memory->bytes().data());
            int device = 0;
            Must(cudaGetDevice(&device));
            const auto engine = Engine::Open(
                device, {.load_bytes = std::max<size_t>(size / 16, 150000),
                         .max_gcm_bytes = size,
                         .hang_timeout = std::chrono::minutes(5),
                         .pinned = pinned ? memory : nullptr});
            MustRun(*engine, jobs);
            set.Verify(jobs, memory->bytes());
          }};
}

}  // namespace

std::vector<Road> Roads() {
  using enum KernelChoice;
  return {ByDeviceCipher(kBitsliced),
          ByDeviceCipher(kSTable),
          ByDeviceCipher(kTTable),
          ByVariant("bitsliced-one-block", kBitsliced, {.blocks = 1}),
          ByVariant("t-table-64k", kTTable, {.small_tables = true}),
          ByVariant("global-s", kSTable,
                    {.eum_table = EumTable::kGlobalS, .threads = 32}),
          ByVariant("global-t", kSTable,
                    {.eum_table = EumTable::kGlobalT, .threads = 1024}),
          ByOpener(),
          ByEngine("staged", /*pinned=*/false),
          ByEngine("pinned", /*pinned=*/true)};
}

void Compare(const Scenario& scenario, const Road& road, const Oracle& oracle) {
  std::vector<Spec> specs = scenario.specs;
  for (Spec& spec : specs) spec.in_place &= road.takes_in_place;
  std::erase_if(specs, [&](const Spec& spec) {
    return road.only_opens && spec.op != Op::kGcmOpen;
  });
  if (!specs.empty()) road.verify(JobSet(specs, oracle));
}

void ShowThatTheCheckCanFail() {
  // Long enough to be copied directly.
  constexpr size_t kBytes = size_t{64} << 10;
  std::shared_ptr<PinnedMemory> memory;
  Must(PinnedMemory::Create(2 * kBytes, memory));
  const std::span<uint8_t> input = memory->bytes().first(kBytes);
  std::ranges::fill(input, 1);
  const Key key(input.first<kKeyBytes>());
  const Job job = {.key = &key,
                   .iv = key.bytes(),
                   .input = input,
                   .output = memory->bytes().last(kBytes)};
  Job jobs[] = {job, job};
  jobs[1].offset = kBytes;
  int device = 0;
  Must(cudaGetDevice(&device));
  const auto engine = Engine::Open(
      device,
      {.lanes = 1, .hang_timeout = std::chrono::minutes(5), .pinned = memory});
  Must(engine->fault());
  if (engine->Run(jobs) != Outcome::kFailed ||
      engine->fault()->kind != Fault::Kind::kFailedCheck) {
    throw std::runtime_error("the check passed a spoiled download");
  }
}

}  // namespace sm4::gpu::checks
