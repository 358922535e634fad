// Closes connections from the network without losing the end of a reply.
//
// Once a connection has reached its age, or the daemon stops, gRPC closes it as
// soon as the last reply has been handed to the kernel. If the client then
// sends anything, such as a window update, the kernel resets the connection and
// drops what it has not sent. gRPC has no setting or hook for this, so this
// file takes the place of the C library's shutdown().

#ifndef SERVER_API_GRPC_LINGERING_CLOSE_H_
#define SERVER_API_GRPC_LINGERING_CLOSE_H_

#include <chrono>
#include <cstdint>
#include <list>
#include <thread>

#include "common/base/file.h"

namespace sm4d {

// While it lasts, a connection to the local `port` that is shut down stops
// sending, but stays open until its peer closes it, or for a minute. A process
// has one at a time.
class LingeringClose {
 public:
  explicit LingeringClose(uint16_t port);
  ~LingeringClose();

  // Returns once no connection lingers, or at `deadline`.
  void Wait(std::chrono::system_clock::time_point deadline) const;

  // For shutdown(). Whether it has kept a copy of `socket`.
  static bool Keep(int socket);

 private:
  struct Connection {
    File socket;
    std::chrono::steady_clock::time_point close_at;
  };

  void Run(const std::stop_token& stop);

  const uint16_t port_;
  // Oldest first.
  std::list<Connection> connections_;
  std::jthread thread_;
};

}  // namespace sm4d

#endif  // SERVER_API_GRPC_LINGERING_CLOSE_H_
