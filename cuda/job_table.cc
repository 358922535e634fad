#include "cuda/job_table.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "cpu/kernel.h"
#include "cpu/wipe_stack.h"
#include "cuda/block_plan.h"
#include "cuda/resources.h"

namespace sm4::gpu {
namespace {

// What each part of a table is aligned to, and how many parts there are.
constexpr size_t kAlignment = alignof(RoundKeys);
constexpr size_t kParts = 8;
// XTS has two.
constexpr size_t kMostKeysAJob = 2;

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

uint32_t TilesOf(const DeviceJob& job) {
  if (job.bytes == 0) return 0;
  return (job.skip + job.bytes + kTileBytes - 1) / kTileBytes;
}

// All but its key and extras.
DeviceJob Translate(const Job& job) {
  DeviceJob out = {.input = job.input.data(),
                   .output = job.output.data(),
                   .bytes = std::min(job.input.size(), job.output.size())};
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

size_t JobTable::HostBytesFor(const CipherOptions& options) {
  constexpr size_t kBytesAJob = sizeof(Result) + sizeof(DeviceJob) +
                                sizeof(uint32_t) +
                                kMostKeysAJob * sizeof(Schedule);
  return sizeof(TableHead) + options.max_jobs * kBytesAJob +
         options.max_iv_and_aad_bytes + kParts * kAlignment;
}

size_t JobTable::DeviceBytesFor(const CipherOptions& options) {
  return HostBytesFor(options) +
         options.max_jobs * (sizeof(HashPowers) + sizeof(GcmState));
}

JobTable::JobTable(const CipherOptions& options, uint8_t* host,
                   std::array<uint8_t*, 2> device)
    : options_(options), host_(host), device_(device) {
  key_slots_.reserve(KeySlotsFor(options.max_jobs));
  entries_.reserve(options.max_jobs);
  next_place_of_key_.reserve(options.max_jobs);
}

bool JobTable::Build(std::span<const Job> jobs, Distances distances) {
  if (jobs.size() > options_.max_jobs) return false;
  size_t counter_jobs = 0;
  size_t extra_bytes = 0;
  uint64_t most_tiles = 0;
  entries_.clear();
  for (const Job& job : jobs) {
    if (entries_.emplace_back(Check(job)).verdict != Result::kOk) continue;
    counter_jobs += IsBlockMode(job.op) ? 0 : 1;
    extra_bytes += ExtraBytesOf(job);
    most_tiles += job.input.size() / kTileBytes + 2;
  }
  if (most_tiles > kMaxTiles || extra_bytes > options_.max_iv_and_aad_bytes) {
    return false;
  }

  size_t end = sizeof(TableHead) + counter_jobs * sizeof(Result);
  const auto place = [&](size_t bytes) {
    const size_t start = RoundUp(end, kAlignment);
    end = start + bytes;
    return start;
  };
  at_.jobs = place(jobs.size() * sizeof(DeviceJob));
  at_.tiles_before = place((counter_jobs + 1) * sizeof(uint32_t));
  at_.extras = place(extra_bytes);
  at_.schedules = place(0);

  plan_ = {};
  schedule_count_ = 0;
  key_slots_.assign(KeySlotsFor(jobs.size()), KeySlot{});
  AddCounterJobs(jobs);
  const size_t block_jobs = AddBlockJobs(jobs);
  WipeStack(options_.backend->kernel->stack_bytes);

  host_bytes_ = end += schedule_count_ * sizeof(Schedule);
  at_.powers = place(plan_.counter.key_count * sizeof(HashPowers));
  at_.gcm = place(counter_jobs * sizeof(GcmState));
  device_bytes_ = end;
  *At<TableHead>(0) = {.plans = {PlanFor(0), PlanFor(1)},
                       .bytes = host_bytes_,
                       .jobs_at = at_.jobs,
                       .job_count = counter_jobs + block_jobs,
                       .distances = distances};
  return true;
}

// A counting sort groups them by key.
void JobTable::AddCounterJobs(std::span<const Job> jobs) {
  const auto is_added = [&](size_t i) {
    return entries_[i].verdict == Result::kOk && !IsBlockMode(jobs[i].op);
  };
  std::vector<uint32_t>& next_place = next_place_of_key_;
  next_place.clear();
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (!is_added(i)) continue;
    entries_[i].key = IndexOf(*jobs[i].key);
    next_place.resize(schedule_count_);
    ++next_place[entries_[i].key];
    ++plan_.counter.job_count;
  }
  plan_.counter.key_count = schedule_count_;
  std::exclusive_scan(next_place.begin(), next_place.end(), next_place.begin(),
                      uint32_t{0});

  seals_ = opens_ = false;
  auto* const tiles_before = At<uint32_t>(at_.tiles_before);
  auto* const extras = At<uint8_t>(at_.extras);
  uint8_t* extra = extras;
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (!is_added(i)) continue;
    const Job& job = jobs[i];
    const uint32_t place = entries_[i].place = next_place[entries_[i].key]++;
    DeviceJob& out = At<DeviceJob>(at_.jobs)[place] = Translate(job);
    out.key = entries_[i].key;
    if (out.mode != Mode::kCtr) {
      out.extras = extra - extras;
      extra = std::ranges::copy(job.iv, extra).out;
      extra = std::ranges::copy(job.aad, extra).out;
      (out.mode == Mode::kSeal ? seals_ : opens_) = true;
    }
    tiles_before[place] = TilesOf(out);
    At<Result>(sizeof(TableHead))[place] =
        out.mode == Mode::kOpen ? Result::kNotRun : Result::kOk;
  }
  tiles_before[plan_.counter.job_count] = 0;
  std::exclusive_scan(tiles_before, tiles_before + plan_.counter.job_count + 1,
                      tiles_before, uint32_t{0});
}

// The device finds no fault with these, so it gets only those that have work.
size_t JobTable::AddBlockJobs(std::span<const Job> jobs) {
  BlockJob* const added = At<BlockJob>(at_.jobs) + plan_.counter.job_count;
  size_t count = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const Job& job = jobs[i];
    if (!IsBlockMode(job.op) || entries_[i].verdict != Result::kOk ||
        job.input.empty()) {
      continue;
    }
    BlockJob& out = added[count++] = ToBlockJob(job);
    out.key = IndexOf(*job.key);
    if (IsXts(job.op)) out.tweak_key = IndexOf(*job.tweak_key);
  }
  PlanBlockJobs({added, count}, plan_.blocks);
  return count;
}

// Keys are told apart by their addresses, which are no secret.
uint32_t JobTable::IndexOf(const Key& key) {
  size_t at = reinterpret_cast<uintptr_t>(&key) * 0x9e3779b97f4a7c15 >> 32;
  for (;; ++at) {
    KeySlot& slot = key_slots_[at & (key_slots_.size() - 1)];
    if (slot.key == nullptr) {
      slot = {&key, schedule_count_++};
      options_.backend->kernel->expand_key(
          key.bytes().data(), At<RoundKeys>(at_.schedules)[slot.index]);
    }
    if (slot.key == &key) return slot.index;
  }
}

Plan JobTable::PlanFor(uint32_t copy) const {
  const auto point = [&]<typename T>(T*& array, size_t offset) {
    array = reinterpret_cast<T*>(device_[copy] + offset);
  };
  Plan plan = plan_;
  Batch& counter = plan.counter;
  point(counter.results, sizeof(TableHead));
  point(counter.jobs, at_.jobs);
  point(counter.tiles_before, at_.tiles_before);
  point(counter.extras, at_.extras);
  point(counter.schedules, at_.schedules);
  point(counter.powers, at_.powers);
  point(counter.gcm, at_.gcm);
  counter.shift = copy;
  size_t jobs_before = counter.job_count;
  for (BlockBatch& batch : plan.blocks) {
    point(batch.jobs, at_.jobs + jobs_before * sizeof(BlockJob));
    batch.schedules = counter.schedules;
    batch.shift = copy;
    jobs_before += batch.job_count;
  }
  return plan;
}

void JobTable::Wipe() {
  sm4::Wipe(host_, host_bytes_);
  host_bytes_ = 0;
}

std::span<const Schedule> JobTable::schedules() const {
  return {At<Schedule>(at_.schedules), plan_.counter.key_count};
}

void JobTable::SetResults(std::span<Job> jobs, const Result* results) const {
  for (size_t i = 0; i < jobs.size(); ++i) {
    const Entry& entry = entries_[i];
    const bool was_opened =
        entry.verdict == Result::kOk && jobs[i].op == Op::kGcmOpen;
    jobs[i].result = was_opened ? results[entry.place] : entry.verdict;
  }
}

}  // namespace sm4::gpu
