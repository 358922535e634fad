#include "server/rpc/rpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>

#include "grpc/health/v1/health.pb.h"
#include "server/rpc/calls.h"
#include "server/rpc/handlers.h"

namespace sm4d {

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(
    Daemon& daemon, const std::filesystem::path& socket) {
  std::unique_ptr<RpcServer> rpc(new RpcServer);
  for (const auto add : {AddBackupHandlers, AddDaemonHandlers, AddKeyHandlers,
                         AddObjectHandlers, AddRawHandlers, AddRecordHandlers,
                         AddStorageHandlers, AddTelemetryHandlers}) {
    add(daemon, rpc->handlers_);
  }

  grpc::EnableDefaultHealthCheckService(true);
  google::protobuf::LinkMessageReflection<
      grpc::health::v1::HealthCheckRequest>();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.SetContextAllocator(Door::Maker(daemon.gate(), true));
  for (const auto& handler : rpc->handlers_) {
    builder.RegisterService(handler.get());
  }
  SM4D_ASSIGN_OR_RETURN(rpc->serving_, ServeOnSocket(builder, socket));
  return rpc;
}

RpcServer::~RpcServer() {
  if (serving_.server == nullptr) return;
  serving_.listener.reset();
  serving_.server->GetHealthCheckService()->Shutdown();
  serving_.server->Shutdown(std::chrono::system_clock::now() +
                            std::chrono::seconds(10));
}

}  // namespace sm4d
