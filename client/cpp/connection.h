// The channel to a daemon, and gRPC's errors in plain words.

#ifndef CLIENT_CPP_CONNECTION_H_
#define CLIENT_CPP_CONNECTION_H_

#include <grpcpp/grpcpp.h>

#include <memory>
#include <string>

#include "common/status.h"
#include "sm4d/v1/daemon.grpc.pb.h"
#include "sm4d/v1/keys.grpc.pb.h"
#include "sm4d/v1/objects.grpc.pb.h"
#include "sm4d/v1/records.grpc.pb.h"

namespace sm4d {

class Connection {
 public:
  // As Client::Create.
  static absl::StatusOr<std::shared_ptr<const Connection>> Create(
      std::string_view address);

  Connection(std::string socket, const std::shared_ptr<grpc::Channel>& channel);

  const std::string& address() const { return address_; }
  v1::ObjectService::Stub& objects() const { return *std::get<2>(stubs_); }

  // Makes one unary call.
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Call(
      grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                   Response*),
      const Request& request) const {
    Stub& stub = *std::get<std::unique_ptr<Stub>>(stubs_);
    grpc::ClientContext context;
    Response response;
    SM4D_RETURN_IF_ERROR(Explain((stub.*method)(&context, request, &response)));
    return response;
  }

  absl::Status Explain(const grpc::Status& status) const;

 private:
  std::string socket_;
  std::string address_;
  std::tuple<std::unique_ptr<v1::DaemonService::Stub>,
             std::unique_ptr<v1::KeyService::Stub>,
             std::unique_ptr<v1::ObjectService::Stub>,
             std::unique_ptr<v1::RecordService::Stub>>
      stubs_;
};

// Protobuf would refuse a name that is not UTF-8, and say less about why.
absl::StatusOr<std::string> NameForWire(std::string_view key_name);

}  // namespace sm4d

#endif  // CLIENT_CPP_CONNECTION_H_
