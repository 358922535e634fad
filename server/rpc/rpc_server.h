// Serves a Daemon over gRPC, with the standard health and reflection services.

#ifndef SERVER_RPC_RPC_SERVER_H_
#define SERVER_RPC_RPC_SERVER_H_

#include <grpcpp/grpcpp.h>

#include <filesystem>
#include <memory>
#include <vector>

#include "common/channel_settings.h"
#include "server/daemon.h"

namespace sm4d {

class RpcServer {
 public:
  // Replaces a socket that is already there: the daemon holds the state
  // folder's lock, so that one is stale.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(
      Daemon& daemon, const std::filesystem::path& socket);

  // Takes no more calls, gives those in progress ten seconds, and cancels them.
  ~RpcServer();

 private:
  RpcServer() = default;

  std::vector<std::unique_ptr<grpc::Service>> handlers_;
  SocketServer serving_;
};

}  // namespace sm4d

#endif  // SERVER_RPC_RPC_SERVER_H_
