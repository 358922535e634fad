#include "cuda/launcher.h"

#include <algorithm>
#include <cstring>

namespace sm4::gpu {

cudaError_t Launcher::Init(const CipherOptions& options,
                           const Variant& variant) {
  if (options.max_jobs == 0 || options.max_jobs > kMaxTiles ||
      options.max_iv_and_aad_bytes > UINT32_MAX) {
    return cudaErrorInvalidValue;
  }
  kernel_ = options.kernel;
  variant_ = variant;
  SM4_GPU_TRY(FitKernels());

  const size_t copies = variant.checked ? 2 : 1;
  SM4_GPU_TRY(
      PinnedMemory::Create(JobTable::HostBytesFor(options), host_table_));
  SM4_GPU_TRY(PinnedMemory::Create(
      copies * (sizeof(Report) + options.max_jobs * sizeof(Result)), reports_));
  SM4_GPU_TRY(device_tables_.Init(copies, JobTable::DeviceBytesFor(options)));
  table_.emplace(options, host_table_->bytes().data(),
                 std::array{device_tables_[0], device_tables_[copies - 1]});
  if (kernel_ != KernelChoice::kBitsliced) SM4_GPU_TRY(UploadLookupTables());

  if (kernel_ == KernelChoice::kSTable) return cudaSuccess;
  for (const bool seals : {false, true}) {
    for (const bool opens : {false, true}) {
      SM4_GPU_TRY(BuildGraph({.counter = true, .seals = seals, .opens = opens},
                             graphs_[seals][opens]));
    }
  }
  return cudaSuccess;
}

cudaError_t Launcher::FitKernels() {
  switch (kernel_) {
    case KernelChoice::kBitsliced:
      SM4_GPU_TRY(FitBitsliced(cipher_grid_));
      break;
    case KernelChoice::kSTable:
      SM4_GPU_TRY(FitSTable(cipher_grid_));
      break;
    case KernelChoice::kTTable:
      SM4_GPU_TRY(FitTTable(variant_.small_tables, cipher_grid_));
      break;
  }
  if (variant_.blocks != 0) cipher_grid_.blocks = variant_.blocks;
  if (variant_.threads != 0) cipher_grid_.threads = variant_.threads;
  for (size_t mode = 0; mode < kBlockModes; ++mode) {
    SM4_GPU_TRY(FitBlockMode(static_cast<BlockMode>(mode), block_grids_[mode]));
    if (variant_.blocks != 0) block_grids_[mode].blocks = variant_.blocks;
  }
  SM4_GPU_TRY(FitGcm(hash_grid_));
  return FitCompare(compare_grid_);
}

// A copy for each computation, since a spoiled one would mislead both alike.
cudaError_t Launcher::UploadLookupTables() {
  const size_t copies = device_tables_.count();
  SM4_GPU_TRY(Allocate(copies * sizeof(Tables), lookup_tables_));
  Stream stream;
  SM4_GPU_TRY(CreateStream(stream));
  for (size_t copy = 0; copy < copies; ++copy) {
    SM4_GPU_TRY(cudaMemcpyAsync(lookup_tables_.get() + copy * sizeof(Tables),
                                &HostTables(), sizeof(Tables),
                                cudaMemcpyHostToDevice, stream.get()));
  }
  return cudaStreamSynchronize(stream.get());
}

// Built node by node, since another thread's calls can spoil a capture.
cudaError_t Launcher::BuildGraph(const Steps& steps, GraphExec& built) const {
  Sequence sequence;
  SM4_GPU_TRY(cudaGraphCreate(&sequence.graph, 0));
  const Graph graph(sequence.graph);
  SM4_GPU_TRY(Launch(steps, sequence));
  cudaGraphExec_t handle = nullptr;
  SM4_GPU_TRY(cudaGraphInstantiate(&handle, graph.get(), 0));
  built.reset(handle);
  return cudaSuccess;
}

bool Launcher::Load(std::span<const Job> jobs, Distances distances) {
  if (!table_->Build(jobs, distances)) return false;
  bytes_compared_ = 0;
  // An earlier batch's report must not stand for this one.
  std::ranges::fill(
      reports_->bytes().first(device_tables_.count() * report_bytes()), 0);
  return true;
}

void Launcher::ListUploads(CopyList& copies) const {
  const std::span<const uint8_t> table = table_->bytes();
  for (size_t copy = 0; copy < device_tables_.count(); ++copy) {
    copies.Add(device_tables_[copy], table.data(), table.size());
  }
}

cudaError_t Launcher::EnqueueKernels(cudaStream_t stream) {
  const Plan& plan = table_->plan();
  Steps steps = {.counter = plan.counter.job_count != 0,
                 .seals = table_->seals(),
                 .opens = table_->opens()};
  bool any_block_mode = false;
  for (size_t mode = 0; mode < kBlockModes; ++mode) {
    any_block_mode |= steps.block_modes[mode] =
        plan.blocks[mode].job_count != 0;
  }
  const GraphExec& graph = graphs_[steps.seals][steps.opens];
  if (graph && !any_block_mode) return cudaGraphLaunch(graph.get(), stream);
  Sequence sequence = {.stream = stream};
  return Launch(steps, sequence);
}

// The second computation starts when the first has ended. So where both open
// one upload, its tag vouches for what the first one decrypted.
cudaError_t Launcher::Launch(const Steps& steps, Sequence& sequence) const {
  if (variant_.checked) {
    SM4_GPU_TRY(LaunchCompareTables(head(0), head(1), sequence));
  }
  for (size_t copy = 0; copy < device_tables_.count(); ++copy) {
    const Plan* plan = head(copy)->plans + copy;
    for (size_t mode = 0; mode < kBlockModes; ++mode) {
      if (!steps.block_modes[mode]) continue;
      SM4_GPU_TRY(LaunchBlockMode(static_cast<BlockMode>(mode),
                                  plan->blocks + mode, block_grids_[mode],
                                  sequence));
    }
    if (steps.counter) SM4_GPU_TRY(LaunchCounterJobs(steps, copy, sequence));
  }
  return cudaSuccess;
}

// Tags are checked before the cipher runs, and made after it.
cudaError_t Launcher::LaunchCounterJobs(const Steps& steps, size_t copy,
                                        Sequence& sequence) const {
  const Batch* batch = &head(copy)->plans[copy].counter;
  if (steps.seals || steps.opens) {
    SM4_GPU_TRY(LaunchGcmStart(batch, hash_grid_, sequence));
  }
  if (steps.opens) {
    SM4_GPU_TRY(LaunchGcmTags(batch, Mode::kOpen, hash_grid_, sequence));
  }
  SM4_GPU_TRY(LaunchCipher(batch, copy, sequence));
  if (!steps.seals) return cudaSuccess;
  return LaunchGcmTags(batch, Mode::kSeal, hash_grid_, sequence);
}

cudaError_t Launcher::LaunchCipher(const Batch* batch, size_t copy,
                                   Sequence& sequence) const {
  if (kernel_ == KernelChoice::kBitsliced) {
    return LaunchBitsliced(batch, cipher_grid_, sequence);
  }
  const Tables* tables = reinterpret_cast<Tables*>(lookup_tables_.get()) + copy;
  if (kernel_ == KernelChoice::kTTable) {
    return LaunchTTable(batch, tables, cipher_grid_, sequence);
  }
  const auto [before, after] = variant_.around_cipher;
  if (before != nullptr) SM4_GPU_TRY(cudaEventRecord(before, sequence.stream));
  SM4_GPU_TRY(LaunchEum(batch, variant_.eum_table, tables, table_->schedules(),
                        cipher_grid_, sequence));
  return after != nullptr ? cudaEventRecord(after, sequence.stream)
                          : cudaSuccess;
}

cudaError_t Launcher::EnqueueCompare(const uint8_t* a, const uint8_t* b,
                                     size_t size, cudaStream_t stream) {
  bytes_compared_ += size;
  Sequence sequence = {.stream = stream};
  return LaunchCompareText(a, b, size, &head(0)->report, compare_grid_,
                           sequence);
}

cudaError_t Launcher::EnqueueReport(cudaStream_t stream) {
  SM4_GPU_TRY(cudaMemcpy2DAsync(reports_->bytes().data(), report_bytes(),
                                &head(0)->report, device_tables_.pitch(),
                                report_bytes(), device_tables_.count(),
                                cudaMemcpyDeviceToHost, stream));
  return WipeDevice(stream);
}

cudaError_t Launcher::Enqueue(cudaStream_t stream) {
  const std::span<const uint8_t> table = table_->bytes();
  SM4_GPU_TRY(cudaMemcpyAsync(head(0), table.data(), table.size(),
                              cudaMemcpyHostToDevice, stream));
  SM4_GPU_TRY(EnqueueKernels(stream));
  return EnqueueReport(stream);
}

bool Launcher::Collect(std::span<Job> jobs) {
  const size_t table_bytes = table_->bytes().size();
  WipeHost();
  const uint8_t* const first = reports_->bytes().data();
  const uint8_t* const results = first + sizeof(Report);
  if (variant_.checked) {
    Report report;
    std::memcpy(&report, first, sizeof(report));
    if (report.table_bytes_matched != table_bytes ||
        report.text_bytes_matched != bytes_compared_ ||
        !std::equal(results, first + report_bytes(),
                    results + report_bytes())) {
      return false;
    }
  }
  table_->SetResults(jobs, reinterpret_cast<const Result*>(results));
  return true;
}

cudaError_t Launcher::WipeDevice(cudaStream_t stream) {
  return device_tables_.Wipe(table_->device_bytes(), stream);
}

TableHead* Launcher::head(size_t copy) const {
  return reinterpret_cast<TableHead*>(device_tables_[copy]);
}

size_t Launcher::report_bytes() const {
  return sizeof(Report) + table_->plan().counter.job_count * sizeof(Result);
}

}  // namespace sm4::gpu
