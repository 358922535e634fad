// Frames over UDP, one to a datagram. An ack is never longer than its frame, so
// a forged sender's address gains nothing.

#ifndef SERVER_TELEMETRY_UDP_LISTENER_H_
#define SERVER_TELEMETRY_UDP_LISTENER_H_

#include <atomic>
#include <thread>

#include "server/telemetry/ingest.h"
#include "server/telemetry/sockets.h"

namespace sm4d {

class UdpListener {
 public:
  static absl::StatusOr<std::unique_ptr<UdpListener>> Start(
      std::string_view address, Ingest& ingest);

  // Stops reading, and sends the acks that are owed.
  ~UdpListener();

  const std::string& address() const { return socket_.name(); }

 private:
  UdpListener(File socket, Doorbell doorbell, Ingest& ingest);

  void Run();
  // Returns whether more may be waiting.
  bool ReceiveParcel();

  const File socket_;
  const Doorbell doorbell_;
  Ingest& ingest_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace sm4d

#endif  // SERVER_TELEMETRY_UDP_LISTENER_H_
