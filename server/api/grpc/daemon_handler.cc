#include "server/api/grpc/calls.h"
#include "server/api/grpc/handlers.h"
#include "sm4d/v1/daemon.grpc.pb.h"

namespace sm4d {
namespace {

void Describe(const EngineStatus& engine, v1::EngineStatus& out) {
  out.set_name(engine.info.name);
  out.set_description(engine.info.description);
  out.set_jobs(engine.jobs);
  out.set_bytes(engine.bytes);
  for (size_t i = 0; i < kReasonNames.size(); ++i) {
    if (engine.batches[i] == 0) continue;
    (*out.mutable_batches())[std::string(kReasonNames[i])] = engine.batches[i];
  }
  out.set_retired(std::string(MessageOf(engine.health)));
  if (!engine.health.ok()) return;
  out.set_latency_seconds(engine.costs.latency);
  out.set_ctr_bytes_per_second(engine.costs.ctr_rate);
  out.set_gcm_bytes_per_second(engine.costs.gcm_rate);
}

void Describe(const DaemonStatus& status, v1::GetStatusResponse& out) {
  out.set_version(SM4D_VERSION);
  out.mutable_start_time()->set_seconds(status.started_at);
  out.set_cpu_backend(std::string(status.cpu_backend));
  out.set_compute_threads(status.compute_threads);
  out.set_keys(status.keys);
  out.set_open_streams(status.open_streams);
  out.set_why_no_gpu(status.why_no_gpu);
  out.set_shared_batches(status.shared_batches);
  for (const EngineStatus& engine : status.engines) {
    Describe(engine, *out.add_engines());
  }
  for (const std::string& warning : status.warnings) out.add_warnings(warning);
}

class DaemonHandler : public v1::DaemonService::CallbackService {
 public:
  explicit DaemonHandler(const Daemon& daemon) : daemon_(daemon) {}

  Reactor* GetStatus(Context* context, const v1::GetStatusRequest* /*request*/,
                     v1::GetStatusResponse* response) override {
    return ServeUnary(context, [&](Door& door) {
      Describe(daemon_.Status(), *response);
      door.Finish(absl::OkStatus());
    });
  }

 private:
  const Daemon& daemon_;
};

}  // namespace

void AddDaemonHandlers(Daemon& daemon, Handlers& handlers) {
  handlers.push_back({v1::DaemonService::service_full_name(),
                      std::make_unique<DaemonHandler>(daemon)});
}

}  // namespace sm4d
