#include "client/cpp/connection.h"

#include <fcntl.h>
#include <grpcpp/create_channel_posix.h>

#include <cstdlib>
#include <utility>

#include "common/channel_settings.h"
#include "common/key_name.h"
#include "common/state_paths.h"
#include "common/unix_socket.h"

namespace sm4d {
namespace {

absl::StatusOr<std::string> SocketOf(std::string_view address) {
  const char* from_environment = std::getenv("SM4D_SERVER");
  if (address.empty() && from_environment != nullptr) {
    address = from_environment;
  }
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

absl::StatusOr<std::shared_ptr<Connection>> Connection::Create(
    std::string_view address) {
  SM4D_ASSIGN_OR_RETURN(std::string socket_path, SocketOf(address));
  std::error_code unreadable;
  if (std::filesystem::is_directory(socket_path, unreadable)) {
    socket_path = SocketIn(socket_path);
  }
  SM4D_RETURN_IF_ERROR(CheckSocketPath(socket_path));
  return std::make_shared<Connection>(socket_path);
}

Connection::Connection(const std::string& socket_path)
    : socket_path_(socket_path), address_("unix:" + socket_path) {}

Connection::Link::Link(File watched,
                       const std::shared_ptr<grpc::ChannelInterface>& channel)
    : socket(std::move(watched)),
      stubs(channel, channel, channel, channel, channel) {}

absl::StatusOr<std::shared_ptr<Connection::Link>> Connection::LiveLink() {
  const std::scoped_lock lock(mutex_);
  if (link_ != nullptr && !HasHungUp(link_->socket)) return link_;
  link_.reset();
  absl::StatusOr<File> socket = ConnectToSocket(socket_path_);
  if (!socket.ok()) {
    return Error(Code::kUnavailable,
                 "cannot reach the daemon at {} ({}); start sm4d, or name its "
                 "socket with --server or $SM4D_SERVER",
                 Quoted(address_), MessageOf(socket.status()));
  }
  const int copy = fcntl(socket->descriptor(), F_DUPFD_CLOEXEC, 3);
  if (copy < 0) return FileError("connect to", address_);
  link_ = std::make_shared<Link>(
      *std::move(socket), grpc::CreateCustomInsecureChannelFromFd(
                              "localhost", copy, TunedChannelArguments()));
  return link_;
}

absl::Status Connection::Explain(const grpc::Status& status) const {
  if (status.error_code() != grpc::StatusCode::UNAVAILABLE) {
    return {static_cast<Code>(status.error_code()), status.error_message()};
  }
  return Error(Code::kUnavailable,
               "lost the connection to the daemon at {} before the work was "
               "done; see that sm4d is running, and try again",
               Quoted(address_));
}

absl::StatusOr<std::string> NameForWire(std::string_view key_name) {
  SM4D_RETURN_IF_ERROR(CheckKeyName(key_name));
  return std::string(key_name);
}

}  // namespace sm4d
