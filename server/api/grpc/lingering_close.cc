#include "server/api/grpc/lingering_close.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <mutex>

#include "common/base/pause.h"

namespace sm4d {
namespace {

constexpr size_t kMaxLingering = 1024;
constexpr std::chrono::minutes kLingerTime(1);
constexpr std::chrono::milliseconds kLingerPeriod(100);

// Guards the next, and its connections.
std::mutex linger_mutex;
LingeringClose* lingering = nullptr;

// Zero unless it is a connection over IP.
uint16_t LocalPortOf(int socket) {
  // The port lies in the same place for IPv4.
  sockaddr_in6 address = {};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  if (getpeername(socket, generic, &size) != 0 ||
      (address.sin6_family != AF_INET && address.sin6_family != AF_INET6) ||
      getsockname(socket, generic, &size) != 0) {
    return 0;
  }
  return ntohs(address.sin6_port);
}

// Drops a little of what the peer has sent. Whether it has closed its end.
bool HasPeerClosed(const File& socket) {
  std::array<char, 16384> dropped = {};
  const ssize_t size =
      recv(socket.descriptor(), dropped.data(), dropped.size(), MSG_DONTWAIT);
  return size == 0 || (size < 0 && errno != EAGAIN);
}

}  // namespace

LingeringClose::LingeringClose(uint16_t port)
    : port_(port), thread_([this](const std::stop_token& stop) { Run(stop); }) {
  const std::scoped_lock lock(linger_mutex);
  lingering = this;
}

LingeringClose::~LingeringClose() {
  const std::scoped_lock lock(linger_mutex);
  lingering = nullptr;
}

bool LingeringClose::Keep(int socket) {
  const uint16_t port = LocalPortOf(socket);
  const std::scoped_lock lock(linger_mutex);
  if (lingering == nullptr || port != lingering->port_) return false;
  // gRPC's poller goes on seeing events from the copy, and allows for such.
  const int copy = fcntl(socket, F_DUPFD_CLOEXEC, 3);
  if (copy < 0) return false;
  std::list<Connection>& connections = lingering->connections_;
  if (connections.size() == kMaxLingering) connections.pop_front();
  connections.push_back({File(copy, "a connection"),
                         std::chrono::steady_clock::now() + kLingerTime});
  return true;
}

void LingeringClose::Run(const std::stop_token& stop) {
  for (; !stop.stop_requested(); Pause(kLingerPeriod, stop)) {
    const auto now = std::chrono::steady_clock::now();
    const std::scoped_lock lock(linger_mutex);
    connections_.remove_if([now](const Connection& connection) {
      return now >= connection.close_at || HasPeerClosed(connection.socket);
    });
  }
}

void LingeringClose::Wait(
    std::chrono::system_clock::time_point deadline) const {
  while (std::chrono::system_clock::now() < deadline) {
    if (const std::scoped_lock lock(linger_mutex); connections_.empty()) return;
    std::this_thread::sleep_for(kLingerPeriod / 10);
  }
}

}  // namespace sm4d

// NOLINTNEXTLINE(readability-*): the C library chose the names.
extern "C" int shutdown(int socket, int how) noexcept {
  if (how == SHUT_RDWR && sm4d::LingeringClose::Keep(socket)) how = SHUT_WR;
  return static_cast<int>(syscall(SYS_shutdown, socket, how));
}
