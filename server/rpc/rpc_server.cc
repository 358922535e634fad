#include "server/rpc/rpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>
#include <unistd.h>

#include <cerrno>

#include "common/channel_settings.h"
#include "common/state_paths.h"
#include "server/rpc/handlers.h"

namespace sm4d {

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(
    Daemon& daemon, const std::filesystem::path& socket) {
  SM4D_ASSIGN_OR_RETURN(const std::string address, GrpcAddressOf(socket));
  if (unlink(socket.c_str()) != 0 && errno != ENOENT) {
    return FileError("remove the stale socket", socket.native());
  }

  std::unique_ptr<RpcServer> rpc(new RpcServer);
  rpc->socket_ = socket;
  rpc->handlers_.push_back(MakeDaemonHandler(daemon));
  rpc->handlers_.push_back(MakeKeyHandler(daemon.keys()));
  rpc->handlers_.push_back(MakeObjectHandler(daemon.objects()));
  rpc->handlers_.push_back(MakeRecordHandler(daemon.records()));

  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  TuneServer(builder);
  builder.AddListeningPort(address, grpc::InsecureServerCredentials());
  for (const auto& handler : rpc->handlers_) {
    builder.RegisterService(handler.get());
  }
  rpc->server_ = builder.BuildAndStart();
  if (rpc->server_ == nullptr) {
    return Error(
        Code::kUnavailable,
        "cannot listen on {}; the state folder must be writable and on "
        "a file system that holds sockets",
        Quoted(socket.native()));
  }
  return rpc;
}

RpcServer::~RpcServer() {
  if (server_ == nullptr) return;
  server_->GetHealthCheckService()->Shutdown();
  server_->Shutdown(std::chrono::system_clock::now() +
                    std::chrono::seconds(10));
  server_.reset();
  unlink(socket_.c_str());
}

}  // namespace sm4d
