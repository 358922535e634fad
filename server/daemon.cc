#include "server/daemon.h"

#include <algorithm>
#include <utility>

#include "server/db/migrations.h"
#include "server/keyring/master_key.h"
#include "server/state_folder.h"

namespace sm4d {
namespace {

// A piece keeps four threads busy. Three more are in transit, in or out.
size_t StreamWindow(size_t compute_threads) {
  return 3 + std::clamp<size_t>(compute_threads / 4, 1, 8);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Start(
    const DaemonOptions& options, Gpus gpus) {
  if (!sm4::PassesSelfTest(*options.backend)) {
    return Error(Code::kInternal,
                 "the {} backend gives wrong answers on this machine; try "
                 "another from --list-backends with --cpu-backend",
                 options.backend->name);
  }
  SM4D_ASSIGN_OR_RETURN(File lock, ClaimStateFolder(options.state));
  SM4D_ASSIGN_OR_RETURN(std::unique_ptr<Database> database,
                        OpenSqlite(options.state / "sm4d.db"));
  SM4D_RETURN_IF_ERROR(Migrate(*database, SqliteMigrations()));

  const bool own_root = options.root_key.empty();
  const RootKeyFile root = {
      .path = own_root ? options.state / "root.key" : options.root_key,
      .may_create = own_root};
  SM4D_ASSIGN_OR_RETURN(KeyWrapper master,
                        OpenMasterKey(*database, root, *options.backend));
  SM4D_ASSIGN_OR_RETURN(std::unique_ptr<Keyring> keyring,
                        Keyring::Open(*database, std::move(master)));
  return std::unique_ptr<Daemon>(
      new Daemon(options, std::move(gpus), std::move(lock), std::move(database),
                 std::move(keyring)));
}

Daemon::Daemon(const DaemonOptions& options, Gpus gpus, File lock,
               std::unique_ptr<Database> database,
               std::unique_ptr<Keyring> keyring)
    : backend_(*options.backend),
      lock_(std::move(lock)),
      database_(std::move(database)),
      keyring_(std::move(keyring)),
      stream_slots_(options.max_streams),
      storage_threads_("sm4d-storage", 1),
      compute_threads_("sm4d-compute", options.compute_threads,
                       /*reserve=*/true),
      gpus_(std::move(gpus)),
      buffers_(options.buffer_bytes, std::move(gpus_.allocator),
               compute_threads_),
      cpu_(backend_, compute_threads_),
      router_(MeasureEngines(), options.routing),
      batcher_(router_, {.width = options.compute_threads}),
      keys_(*keyring_, storage_threads_),
      records_(keys_, batcher_),
      stream_resources_{.keys = keys_,
                        .batcher = batcher_,
                        .buffers = buffers_,
                        .threads = compute_threads_,
                        .slots = stream_slots_,
                        .window = StreamWindow(options.compute_threads)},
      objects_(stream_resources_),
      raw_(stream_resources_, options.whole_messages) {}

std::vector<Router::Candidate> Daemon::MeasureEngines() {
  std::vector<Router::Candidate> engines = {
      {&cpu_, MeasureCosts(cpu_, buffers_)}};
  for (const auto& gpu : gpus_.engines) {
    engines.push_back({gpu.get(), MeasureCosts(*gpu, buffers_)});
  }
  return engines;
}

// Aborted streams may have left work behind, which uses the other members.
Daemon::~Daemon() {
  storage_threads_.Join();
  batcher_.Stop();
  gpus_.engines.clear();
  compute_threads_.Join();
}

DaemonStatus Daemon::Status(const Caller& caller) const {
  return {.started_at = started_at_,
          .cpu_backend = backend_.name,
          .compute_threads = compute_threads_.size(),
          .keys = keys_.AccessFor(caller).size(),
          .open_streams = stream_slots_.taken(),
          .engines = router_.status(),
          .why_no_gpu = gpus_.why_none,
          .shared_batches = batcher_.shared_batches()};
}

}  // namespace sm4d
