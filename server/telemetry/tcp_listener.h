// Frames over TCP, each after its length. One thread serves every connection.

#ifndef SERVER_TELEMETRY_TCP_LISTENER_H_
#define SERVER_TELEMETRY_TCP_LISTENER_H_

#include <atomic>
#include <list>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "server/telemetry/ingest.h"
#include "server/telemetry/sockets.h"

namespace sm4d {

struct TcpLimits {
  // Also held to half of the descriptors that the process may have. At the
  // limit a new connection replaces the one that has shown least use.
  size_t max_connections;
  // A connection that earns no ack for this long is closed.
  Clock::duration idle_timeout;
};

class TcpListener {
 public:
  static absl::StatusOr<std::unique_ptr<TcpListener>> Start(
      std::string_view address, TcpLimits limits, Ingest& ingest);

  // Stops reading, and sends the acks that are owed.
  ~TcpListener();

  const std::string& address() const { return socket_.name(); }
  size_t connections() const { return open_; }

 private:
  // Never used twice, unlike a descriptor.
  using Id = uint64_t;

  struct Connection {
    Id id;
    File socket;
    // When it was accepted, or last earned an ack.
    Clock::time_point useful_at;
    bool has_earned_ack = false;
    // The start of a frame.
    std::vector<uint8_t> unread;
    std::vector<uint8_t> unsent;
    size_t unsettled = 0;
    size_t malformed_in_a_row = 0;
    bool reading = true;
    uint32_t events = 0;
  };
  using Connections = std::list<Connection>;

  // Frames that came one after another on one connection, and their acks.
  struct Share {
    Id connection;
    size_t frames;
    std::vector<uint8_t> acks;
  };

  TcpListener(File socket, File epoll, Doorbell doorbell,
              const TcpLimits& limits, Ingest& ingest);

  void Run();
  void Watch(int operation, int descriptor, Id id, uint32_t events) const;
  void Accept();
  void CloseLeastUseful();
  void CloseIdle();
  void Close(Connections::iterator connection);
  void Serve(Id id, uint32_t events);
  bool Receive(Connection& connection);
  void SubmitParcel();
  void DeliverAcks();
  void SendAndWatch(Connections::iterator connection);

  const File socket_;
  const File epoll_;
  const Doorbell doorbell_;
  const TcpLimits limits_;
  Ingest& ingest_;

  // Those that have earned no ack, and those that have. Longest idle first.
  Connections strangers_;
  Connections proven_;
  std::unordered_map<Id, Connections::iterator> by_id_;
  Id next_id_;
  std::vector<uint8_t> buffer_;
  std::shared_ptr<Parcel> parcel_ = std::make_shared<Parcel>();
  std::vector<Share> shares_;

  std::mutex mutex_;
  std::vector<Share> settled_;

  std::atomic<size_t> open_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace sm4d

#endif  // SERVER_TELEMETRY_TCP_LISTENER_H_
