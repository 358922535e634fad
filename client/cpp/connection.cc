#include "client/cpp/connection.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "common/channel_settings.h"
#include "common/key_name.h"
#include "common/state_paths.h"

namespace sm4d {
namespace {

absl::StatusOr<std::string> SocketOf(std::string_view address) {
  const char* from_environment = std::getenv("SM4D_SERVER");
  if (address.empty() && from_environment != nullptr)
    address = from_environment;
  if (address.empty()) {
    SM4D_ASSIGN_OR_RETURN(const auto state, DefaultStateFolder());
    return SocketIn(state).native();
  }
  for (const std::string_view scheme : {"unix://", "unix:"}) {
    if (address.starts_with(scheme)) {
      return std::string(address.substr(scheme.size()));
    }
  }
  if (address.starts_with('/') || address.find(':') == std::string_view::npos) {
    return std::string(address);
  }
  return Error(Code::kInvalidArgument,
               "the address {} is not a Unix socket; give unix:PATH",
               Quoted(address));
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Connection>> Connection::Create(
    std::string_view address) {
  SM4D_ASSIGN_OR_RETURN(std::string socket, SocketOf(address));
  SM4D_ASSIGN_OR_RETURN(const std::string target, GrpcAddressOf(socket));
  return std::make_shared<const Connection>(
      std::move(socket),
      grpc::CreateCustomChannel(target, grpc::InsecureChannelCredentials(),
                                TunedChannelArguments()));
}

Connection::Connection(std::string socket,
                       const std::shared_ptr<grpc::Channel>& channel)
    : socket_(std::move(socket)),
      address_("unix:" + socket_),
      stubs_(v1::DaemonService::NewStub(channel),
             v1::KeyService::NewStub(channel),
             v1::ObjectService::NewStub(channel),
             v1::RecordService::NewStub(channel)) {}

absl::Status Connection::Explain(const grpc::Status& status) const {
  const std::string message = status.error_message();
  if (status.error_code() != grpc::StatusCode::UNAVAILABLE) {
    return {static_cast<Code>(status.error_code()), message};
  }
  if (!message.starts_with("failed to connect")) {
    return Error(Code::kUnavailable,
                 "lost the connection to the daemon at {} before the work was "
                 "done; see that sm4d is running, and try again",
                 Quoted(address_));
  }
  const std::string reason = access(socket_.c_str(), W_OK) == 0
                                 ? "nothing answers there"
                                 : std::generic_category().message(errno);
  return Error(Code::kUnavailable,
               "cannot reach the daemon at {} ({}); start sm4d, or name its "
               "socket with --server or $SM4D_SERVER",
               Quoted(address_), reason);
}

absl::StatusOr<std::string> NameForWire(std::string_view key_name) {
  SM4D_RETURN_IF_ERROR(CheckKeyName(key_name));
  return std::string(key_name);
}

}  // namespace sm4d
