#include "cuda/launcher.h"

#include <algorithm>
#include <bit>

#include "cpu/kernel.h"
#include "cpu/wipe_stack.h"

namespace sm4::gpu {
namespace {

// What each part of a Batch is aligned to, and how many parts there are.
constexpr size_t kAlignment = alignof(RoundKeys);
constexpr size_t kParts = 8;

// Each Job takes this much, whichever kind it is.
constexpr size_t kJobBytes = sizeof(DeviceJob);
// XTS has two.
constexpr size_t kMostKeysAJob = 2;

static_assert(sizeof(BlockJob) == kJobBytes);
static_assert(sizeof(Schedule) == sizeof(RoundKeys));

size_t KeySlotsFor(size_t jobs) {
  return std::bit_ceil((kMostKeysAJob + 1) * jobs);
}

Result Check(const Job& job) {
  if (!Supports(job.op)) return Result::kUnknownOp;
  if (job.input.size() > kMaxJobBytes) return Result::kInputTooLong;
  if (const Result result = Validate(job); result != Result::kOk) return result;
  if (StealsCiphertext(job)) return Result::kPartialBlock;
  // One warp would overwrite the block that another has yet to read.
  return job.op == Op::kCbcDecrypt && IsInPlace(job)
             ? Result::kOverlappingBuffers
             : Result::kOk;
}

Words CounterAt(std::span<const uint8_t> iv, uint64_t blocks) {
  Words counter = {};
  for (size_t i = 0; i < kBlockBytes; ++i) {
    counter.w[i / 4] = counter.w[i / 4] << 8 | iv[i];
  }
  for (int i = 3; i >= 0; --i) {
    blocks += counter.w[i];
    counter.w[i] = blocks;
    blocks >>= 32;
  }
  return counter;
}

// All but its key and extras.
DeviceJob Translate(const Job& job) {
  DeviceJob out = {.input = job.input.data(),
                   .output = job.output.data(),
                   .bytes = std::min(job.input.size(), job.output.size()),
                   .result = Result::kOk};
  if (job.op == Op::kCtr) {
    out.counter = CounterAt(job.iv, job.offset / kBlockBytes);
    out.skip = job.offset % kBlockBytes;
  } else {
    out.mode = job.op == Op::kGcmSeal ? Mode::kSeal : Mode::kOpen;
    out.iv_bytes = job.iv.size();
    out.aad_bytes = job.aad.size();
    out.tag_bytes = job.tag_size;
  }
  return out;
}

}  // namespace

cudaError_t Launcher::Init(const CipherOptions& options,
                           const Variant& variant) {
  if (options.max_jobs == 0 || options.max_jobs > kMaxTiles ||
      options.max_iv_and_aad_bytes > UINT32_MAX) {
    return cudaErrorInvalidValue;
  }
  options_ = options;
  variant_ = variant;
  switch (options.kernel) {
    case KernelChoice::kBitsliced:
      SM4_GPU_TRY(FitBitsliced(cipher_grid_));
      break;
    case KernelChoice::kSTable:
      SM4_GPU_TRY(FitSTable(cipher_grid_));
      break;
    case KernelChoice::kTTable:
      SM4_GPU_TRY(FitTTable(variant.small_tables, cipher_grid_));
      break;
  }
  if (variant.blocks != 0) cipher_grid_.blocks = variant.blocks;
  if (variant.threads != 0) cipher_grid_.threads = variant.threads;
  SM4_GPU_TRY(FitGcm(hash_grid_));
  for (size_t mode = 0; mode < kBlockModes; ++mode) {
    SM4_GPU_TRY(FitBlockMode(static_cast<BlockMode>(mode), block_grids_[mode]));
    if (variant.blocks != 0) block_grids_[mode].blocks = variant.blocks;
  }

  const size_t jobs = options.max_jobs;
  key_table_.reserve(KeySlotsFor(jobs));
  verdicts_.reserve(jobs);
  const size_t host_bytes =
      jobs * (kJobBytes + kMostKeysAJob * sizeof(Schedule) + sizeof(Result)) +
      options.max_iv_and_aad_bytes + kParts * kAlignment;
  const size_t work_bytes =
      jobs * (sizeof(HashPowers) + sizeof(GcmState) + 2 * sizeof(uint32_t));
  SM4_GPU_TRY(PinnedMemory::Create(host_bytes, host_));
  SM4_GPU_TRY(Allocate(host_bytes + work_bytes, device_));
  SM4_GPU_TRY(Allocate(PlanScratchBytes(jobs), scratch_));
  SM4_GPU_TRY(Allocate(sizeof(Tables), tables_));

  Stream stream;
  SM4_GPU_TRY(CreateStream(stream));
  SM4_GPU_TRY(cudaMemcpyAsync(tables_.get(), &HostTables(), sizeof(Tables),
                              cudaMemcpyHostToDevice, stream.get()));
  const cudaError_t error = RehearsePlan(stream.get());
  SM4_GPU_TRY(cudaStreamSynchronize(stream.get()));
  return error;
}

// On as many empty Jobs as there can be. This loads Thrust's kernels, which
// would otherwise stall a batch, and shows that the scratch is enough.
cudaError_t Launcher::RehearsePlan(cudaStream_t stream) {
  batch_ = {.job_count = static_cast<uint32_t>(options_.max_jobs)};
  schedules_at_ = RoundUp(options_.max_jobs * kJobBytes, kAlignment);
  PlaceOnDevice(schedules_at_);
  SM4_GPU_TRY(WipeDevice(stream));
  SM4_GPU_TRY(LaunchPlan(batch_, /*grouped=*/false, scratch(), stream));
  return LaunchGather(batch_, stream);
}

bool Launcher::Load(std::span<const Job> jobs) {
  if (jobs.size() > options_.max_jobs) return false;
  size_t counter_jobs = 0;
  size_t extra_bytes = 0;
  uint64_t most_tiles = 0;
  verdicts_.clear();
  for (const Job& job : jobs) {
    counter_jobs += IsBlockMode(job.op) ? 0 : 1;
    if (verdicts_.emplace_back(Check(job)) != Result::kOk) continue;
    extra_bytes += ExtraBytesOf(job);
    most_tiles += job.input.size() / kTileBytes + 2;
  }
  if (most_tiles > kMaxTiles || extra_bytes > options_.max_iv_and_aad_bytes) {
    return false;
  }

  const size_t extras_at = RoundUp(jobs.size() * kJobBytes, kAlignment);
  schedules_at_ = RoundUp(extras_at + extra_bytes, kAlignment);
  schedule_count_ = 0;
  key_table_.assign(KeySlotsFor(jobs.size()), KeySlot{});
  LoadCounterJobs(jobs, extras_at);
  LoadBlockJobs(jobs, counter_jobs * kJobBytes);
  WipeStack(options_.backend->kernel->stack_bytes);
  PlaceOnDevice(extras_at);
  return true;
}

void Launcher::LoadCounterJobs(std::span<const Job> jobs, size_t extras_at) {
  uint8_t* const host = host_->bytes().data();
  batch_ = {};
  grouped_ = true;
  seals_ = opens_ = false;
  uint8_t* extra = host + extras_at;
  uint32_t last_key = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const Job& job = jobs[i];
    if (IsBlockMode(job.op)) continue;
    // A bad Job rides along, with no text.
    DeviceJob out = {.key = last_key, .result = verdicts_[i]};
    if (out.result == Result::kOk) {
      out = Translate(job);
      out.key = IndexOf(*job.key);
    }
    if (out.mode != Mode::kCtr) {
      out.extras = extra - (host + extras_at);
      extra = std::ranges::copy(job.iv, extra).out;
      extra = std::ranges::copy(job.aad, extra).out;
      (out.mode == Mode::kSeal ? seals_ : opens_) = true;
    }
    grouped_ = grouped_ && out.key >= last_key;
    last_key = out.key;
    batch_.tile_count += TilesOf(out);
    host_results()[batch_.job_count] = Result::kNotRun;
    reinterpret_cast<DeviceJob*>(host)[batch_.job_count++] = out;
  }
  batch_.key_count = schedule_count_;
}

// The device finds no fault with these, so it gets only those that have work.
void Launcher::LoadBlockJobs(std::span<const Job> jobs, size_t at) {
  auto* const loaded = reinterpret_cast<BlockJob*>(host_->bytes().data() + at);
  size_t count = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const Job& job = jobs[i];
    if (!IsBlockMode(job.op) || verdicts_[i] != Result::kOk ||
        job.input.empty()) {
      continue;
    }
    BlockJob& out = loaded[count++] = ToBlockJob(job);
    out.key = IndexOf(*job.key);
    if (IsXts(job.op)) out.tweak_key = IndexOf(*job.tweak_key);
  }
  block_plan_ = PlanBlockJobs(
      {loaded, count}, reinterpret_cast<BlockJob*>(device_.get() + at),
      reinterpret_cast<Schedule*>(device_.get() + schedules_at_));
}

// Keys are told apart by their addresses, which are no secret.
uint32_t Launcher::IndexOf(const Key& key) {
  size_t at = reinterpret_cast<uintptr_t>(&key) * 0x9e3779b97f4a7c15 >> 32;
  for (;; ++at) {
    KeySlot& slot = key_table_[at & (key_table_.size() - 1)];
    if (slot.key == nullptr) {
      slot = {&key, schedule_count_++};
      auto* const schedules =
          reinterpret_cast<RoundKeys*>(host_->bytes().data() + schedules_at_);
      options_.backend->kernel->expand_key(key.bytes().data(),
                                           schedules[slot.index]);
    }
    if (slot.key == &key) return slot.index;
  }
}

void Launcher::PlaceOnDevice(size_t extras_at) {
  uint8_t* const device = device_.get();
  batch_.jobs = reinterpret_cast<DeviceJob*>(device);
  batch_.extras = device + extras_at;
  batch_.schedules = reinterpret_cast<Schedule*>(device + schedules_at_);
  upload_bytes_ = schedules_at_ + schedule_count_ * sizeof(Schedule);

  device_bytes_ = upload_bytes_;
  const auto place = [&]<typename T>(T*& array, size_t count) {
    array = reinterpret_cast<T*>(device + device_bytes_);
    device_bytes_ += RoundUp(count * sizeof(T), kAlignment);
  };
  place(batch_.powers, batch_.key_count);
  place(batch_.gcm, batch_.job_count);
  place(batch_.order, batch_.job_count);
  place(batch_.tiles_before, batch_.job_count + 1);
  place(batch_.results, batch_.job_count);
}

cudaError_t Launcher::Enqueue(cudaStream_t stream) {
  if (upload_bytes_ == 0) return cudaSuccess;
  SM4_GPU_TRY(cudaMemcpyAsync(device_.get(), host_->bytes().data(),
                              upload_bytes_, cudaMemcpyHostToDevice, stream));
  for (size_t mode = 0; mode < kBlockModes; ++mode) {
    SM4_GPU_TRY(LaunchBlockMode(static_cast<BlockMode>(mode), block_plan_[mode],
                                block_grids_[mode], stream));
  }
  if (batch_.job_count != 0) SM4_GPU_TRY(EnqueueCounterJobs(stream));
  return WipeDevice(stream);
}

// Tags are checked before the cipher runs, and made after it.
cudaError_t Launcher::EnqueueCounterJobs(cudaStream_t stream) {
  SM4_GPU_TRY(LaunchPlan(batch_, grouped_, scratch(), stream));
  if (seals_ || opens_) SM4_GPU_TRY(LaunchGcmStart(batch_, stream));
  if (opens_) {
    SM4_GPU_TRY(LaunchGcmTags(batch_, Mode::kOpen, hash_grid_, stream));
  }
  const auto [before, after] = variant_.around_cipher;
  if (before != nullptr) SM4_GPU_TRY(cudaEventRecord(before, stream));
  SM4_GPU_TRY(EnqueueCipher(stream));
  if (after != nullptr) SM4_GPU_TRY(cudaEventRecord(after, stream));
  if (seals_) {
    SM4_GPU_TRY(LaunchGcmTags(batch_, Mode::kSeal, hash_grid_, stream));
  }
  SM4_GPU_TRY(LaunchGather(batch_, stream));
  return cudaMemcpyAsync(host_results(), batch_.results, batch_.job_count,
                         cudaMemcpyDeviceToHost, stream);
}

cudaError_t Launcher::EnqueueCipher(cudaStream_t stream) {
  const auto* tables = reinterpret_cast<const Tables*>(tables_.get());
  if (options_.kernel == KernelChoice::kBitsliced) {
    return LaunchBitsliced(batch_, cipher_grid_, stream);
  }
  if (options_.kernel == KernelChoice::kTTable) {
    return LaunchTTable(batch_, tables, cipher_grid_, stream);
  }
  const uint8_t* schedules = host_->bytes().data() + schedules_at_;
  return LaunchEum(batch_, variant_.eum_table, tables,
                   reinterpret_cast<const Schedule*>(schedules), cipher_grid_,
                   stream);
}

void Launcher::Collect(std::span<Job> jobs) {
  const Result* from_device = host_results();
  for (size_t i = 0; i < jobs.size(); ++i) {
    jobs[i].result = IsBlockMode(jobs[i].op) ? verdicts_[i] : *from_device++;
  }
  WipeHost();
}

void Launcher::WipeHost() {
  if (upload_bytes_ != 0) Wipe(host_->bytes().data(), upload_bytes_);
  upload_bytes_ = 0;
}

cudaError_t Launcher::WipeDevice(cudaStream_t stream) {
  return cudaMemsetAsync(device_.get(), 0, device_bytes_, stream);
}

std::span<uint8_t> Launcher::scratch() const {
  return {scratch_.get(), PlanScratchBytes(options_.max_jobs)};
}

Result* Launcher::host_results() const {
  return reinterpret_cast<Result*>(
      host_->bytes().last(options_.max_jobs).data());
}

}  // namespace sm4::gpu
