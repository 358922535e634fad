#include "server/rpc/calls.h"
#include "server/rpc/handlers.h"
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

class DaemonHandler : public v1::DaemonService::CallbackService {
 public:
  explicit DaemonHandler(const Daemon& daemon) : daemon_(daemon) {}

  grpc::ServerUnaryReactor* GetStatus(
      grpc::CallbackServerContext* context,
      const v1::GetStatusRequest* /*request*/,
      v1::GetStatusResponse* response) override {
    const DaemonStatus status =
        daemon_.Status(CallOf(context, Priority::kInteractive).caller);
    response->set_version(SM4D_VERSION);
    response->mutable_start_time()->set_seconds(status.started_at);
    response->set_cpu_backend(std::string(status.cpu_backend));
    response->set_compute_threads(status.compute_threads);
    response->set_keys(status.keys);
    response->set_open_streams(status.open_streams);
    response->set_why_no_gpu(status.why_no_gpu);
    response->set_shared_batches(status.shared_batches);
    for (const EngineStatus& engine : status.engines) {
      Describe(engine, *response->add_engines());
    }
    return FinishNow(context, absl::OkStatus());
  }

 private:
  const Daemon& daemon_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeDaemonHandler(const Daemon& daemon) {
  return std::make_unique<DaemonHandler>(daemon);
}

}  // namespace sm4d
