// The channel to a daemon, and gRPC's errors in plain words.

#ifndef CLIENT_CPP_CONNECTION_H_
#define CLIENT_CPP_CONNECTION_H_

#include <grpcpp/grpcpp.h>

#include <memory>
#include <mutex>
#include <string>
#include <tuple>

#include "common/file.h"
#include "sm4d/v1/daemon.grpc.pb.h"
#include "sm4d/v1/keys.grpc.pb.h"
#include "sm4d/v1/objects.grpc.pb.h"
#include "sm4d/v1/raw.grpc.pb.h"
#include "sm4d/v1/records.grpc.pb.h"

namespace sm4d {

// Thread-safe.
class Connection {
 public:
  // As Client::Create.
  static absl::StatusOr<std::shared_ptr<Connection>> Create(
      std::string_view address);

  explicit Connection(const std::string& socket_path);

  const std::string& address() const { return address_; }

  // Connects if there is no connection, or if it has been closed.
  template <typename Stub>
  absl::StatusOr<std::shared_ptr<Stub>> StubFor() {
    SM4D_ASSIGN_OR_RETURN(const std::shared_ptr<Link> link, LiveLink());
    return std::shared_ptr<Stub>(link, &std::get<Stub>(link->stubs));
  }

  // Makes one unary call.
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Call(
      grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                   Response*),
      const Request& request) {
    SM4D_ASSIGN_OR_RETURN(const auto stub, StubFor<Stub>());
    grpc::ClientContext context;
    Response response;
    SM4D_RETURN_IF_ERROR(
        Explain((*stub.*method)(&context, request, &response)));
    return response;
  }

  absl::Status Explain(const grpc::Status& status) const;

 private:
  struct Link {
    Link(File watched, const std::shared_ptr<grpc::ChannelInterface>& channel);

    // gRPC has its own descriptor for it.
    File socket;
    std::tuple<v1::DaemonService::Stub, v1::KeyService::Stub,
               v1::ObjectService::Stub, v1::RawService::Stub,
               v1::RecordService::Stub>
        stubs;
  };

  absl::StatusOr<std::shared_ptr<Link>> LiveLink();

  const std::string socket_path_;
  const std::string address_;
  std::mutex mutex_;
  std::shared_ptr<Link> link_;
};

// Protobuf would refuse a name that is not UTF-8, and say less about why.
absl::StatusOr<std::string> NameForWire(std::string_view key_name);

}  // namespace sm4d

#endif  // CLIENT_CPP_CONNECTION_H_
