// The channel to a daemon, and gRPC's errors in plain words.

#ifndef CLIENT_CPP_CONNECTION_H_
#define CLIENT_CPP_CONNECTION_H_

#include <grpcpp/grpcpp.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <typeindex>

#include "client/cpp/options.h"
#include "common/base/file.h"

namespace sm4d {

class Bearer;

// Thread-safe. Every call made through it carries the token, if there is one.
class Connection {
 public:
  // Reads the files that `options` name, and connects only on first use.
  static absl::StatusOr<std::shared_ptr<Connection>> Connect(
      ClientOptions options);
  static absl::StatusOr<std::shared_ptr<Connection>> Create(
      std::string_view address) {
    return Connect({.address = std::string(address)});
  }

  const std::string& address() const { return address_; }

  // Connects if there is no connection, or if it has been closed. `Stub` is any
  // class that is made from a channel.
  template <typename Stub>
  absl::StatusOr<std::shared_ptr<Stub>> StubFor() {
    SM4D_RETURN_IF_ERROR(ClaimForThisProcess());
    const std::scoped_lock lock(mutex_);
    SM4D_RETURN_IF_ERROR(Revive());
    std::shared_ptr<void>& stub = stubs_[typeid(Stub)];
    if (stub == nullptr) stub = std::make_shared<Stub>(channel_);
    return std::static_pointer_cast<Stub>(stub);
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
    const grpc::Status status = (*stub.*method)(&context, request, &response);
    if (status.ok()) return response;
    return Explain(status, context);
  }

  absl::Status Explain(const grpc::Status& status) const;
  // For a call that has ended. IsOverloaded tells of its result whether the
  // daemon was only too busy.
  absl::Status Explain(const grpc::Status& status,
                       const grpc::ClientContext& context) const;

 private:
  Connection() = default;

  // gRPC does not survive a fork, and the socket would still be the parent's.
  // So a connection belongs to the process that first uses it.
  absl::Status ClaimForThisProcess();
  bool IsInherited() const;

  // Leaves a channel that is not known to be dead.
  absl::Status Revive();

  std::string address_;
  // One of these two is set.
  std::string socket_path_;
  std::shared_ptr<grpc::ChannelCredentials> tls_;
  bool may_use_proxy_ = false;
  // Null if there is no token.
  std::shared_ptr<Bearer> bearer_;

  std::atomic<pid_t> owner_ = 0;
  std::mutex mutex_;
  // For a Unix socket. gRPC has its own descriptor for it.
  File socket_{-1, ""};
  std::shared_ptr<grpc::Channel> channel_;
  std::map<std::type_index, std::shared_ptr<void>> stubs_;
};

// Protobuf would refuse a name that is not UTF-8, and say less about why.
absl::StatusOr<std::string> NameForWire(std::string_view key_name);

}  // namespace sm4d

#endif  // CLIENT_CPP_CONNECTION_H_
