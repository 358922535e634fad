#include "server/rpc/calls.h"
#include "server/rpc/handlers.h"
#include "sm4d/v1/daemon.grpc.pb.h"

namespace sm4d {
namespace {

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
    for (const EngineStatus& engine : status.engines) {
      v1::EngineStatus& out = *response->add_engines();
      out.set_name(engine.name);
      out.set_jobs(engine.jobs);
      out.set_bytes(engine.bytes);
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
