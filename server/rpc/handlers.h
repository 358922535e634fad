// The gRPC services of proto/sm4d/v1. They translate, and decide nothing.

#ifndef SERVER_RPC_HANDLERS_H_
#define SERVER_RPC_HANDLERS_H_

#include <grpcpp/grpcpp.h>

#include <memory>

#include "server/daemon.h"

namespace sm4d {

std::unique_ptr<grpc::Service> MakeDaemonHandler(const Daemon& daemon);
std::unique_ptr<grpc::Service> MakeKeyHandler(KeyService& keys);
std::unique_ptr<grpc::Service> MakeObjectHandler(ObjectService& objects);
std::unique_ptr<grpc::Service> MakeRawHandler(RawService& raw);
std::unique_ptr<grpc::Service> MakeRecordHandler(RecordService& records);

}  // namespace sm4d

#endif  // SERVER_RPC_HANDLERS_H_
