// The figures that the daemon gives when it is scraped.

#include "server/app/daemon.h"
#include "server/db/follower.h"
#include "server/jobs/control/job_service.h"

namespace sm4d {

std::vector<Sample> Daemon::Samples() const {
  std::vector<Sample> samples = telemetry_->Totals();
  std::ranges::move(jobs_->Totals(), std::back_inserter(samples));
  const auto add = [&](const char* name, const char* help, auto value,
                       std::map<std::string, std::string> labels = {}) {
    samples.push_back(
        {name, help, static_cast<double>(value), std::move(labels)});
  };
  const DaemonStatus status = Status();
  add("sm4d_start_timestamp_seconds", "When the daemon started.",
      status.started_at,
      {{"version", SM4D_VERSION}, {"cpu_backend", std::string(backend_.name)}});
  add("sm4d_serving", "Whether the daemon takes calls.", Health().ok());
  add("sm4d_keys", "Named keys.", status.keys);
  add("sm4d_warnings", "Warnings that `sm4ctl status` shows.",
      status.warnings.size());
  if (follower_) {
    add("sm4d_database_up", "Whether the shared database is in reach.",
        follower_->Health().ok() && follower_->failure().ok());
  }

  const Load load = gate_->load();
  add("sm4d_open_streams", "Streams in progress.", load.streams);
  add("sm4d_open_calls", "Unary calls in progress.", load.calls);
  add("sm4d_open_call_bytes", "Memory set aside for those.", load.call_bytes);
  add("sm4d_buffer_bytes", "Memory in use for bulk work.",
      buffers_.bytes_in_use());
  for (const auto& [priority, name] :
       {std::pair(Priority::kBulk, "bulk"),
        {Priority::kInteractive, "interactive"}}) {
    const Batcher::Depth depth = batcher_.depth(priority);
    add("sm4d_queue_batches", "Batches that wait or run.", depth.batches,
        {{"priority", name}});
    add("sm4d_queue_bytes", "The work in those.", depth.bytes,
        {{"priority", name}});
  }
  add("sm4d_shared_batches_total", "Batches that ran together with others.",
      status.shared_batches);

  for (const EngineStatus& engine : status.engines) {
    const std::string& name = engine.info.name;
    add("sm4d_engine_up", "Whether the engine takes work.", engine.health.ok(),
        {{"engine", name}});
    add("sm4d_engine_bytes_total", "Bytes that it has worked on.", engine.bytes,
        {{"engine", name}});
    add("sm4d_engine_jobs_total", "Records, chunks and sectors among those.",
        engine.jobs, {{"engine", name}});
    for (size_t i = 0; i < kReasonNames.size(); ++i) {
      add("sm4d_engine_batches_total", "Batches sent to it, by reason.",
          engine.batches[i],
          {{"engine", name}, {"reason", std::string(kReasonNames[i])}});
    }
  }
  const std::scoped_lock lock(watch_mutex_);
  samples.insert(samples.end(), report_.samples.begin(), report_.samples.end());
  return samples;
}

}  // namespace sm4d
