#include <algorithm>

#include "cuda/checks/comparisons.h"
#include "cuda/checks/must.h"
#include "cuda/launcher.h"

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
              Must(launcher.Load(jobs) ? cudaSuccess : cudaErrorInvalidValue);
              Must(launcher.Enqueue(stream));
              Must(cudaStreamSynchronize(stream));
              launcher.Collect(jobs);
            });
          }};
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
          ByEngine("staged", /*pinned=*/false),
          ByEngine("pinned", /*pinned=*/true)};
}

void Compare(const Scenario& scenario, const Road& road, const Oracle& oracle) {
  std::vector<Spec> specs = scenario.specs;
  for (Spec& spec : specs) spec.in_place &= road.takes_in_place;
  road.verify(JobSet(specs, oracle));
}

}  // namespace sm4::gpu::checks
