// Frames from an MQTT broker: they come on PREFIX/up and the topics below it,
// and each ack goes to PREFIX/ack/DEVICE.

#ifndef SERVER_TELEMETRY_MQTT_SUBSCRIBER_H_
#define SERVER_TELEMETRY_MQTT_SUBSCRIBER_H_

#include <atomic>
#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <thread>

#include "common/base/units.h"
#include "server/telemetry/ingest.h"
#include "server/telemetry/sockets.h"

struct mosquitto;  // NOLINT(readability-identifier-naming): the library's.

namespace sm4d {

// mqtt[s]://[USER@]HOST[:PORT][/PREFIX]
struct MqttUrl {
  static absl::StatusOr<MqttUrl> Parse(std::string_view url);

  bool tls = false;
  std::string user;
  HostPort broker;
  std::string prefix = "sm4d";
};

struct MqttOptions {
  std::string url;
  std::filesystem::path password_file;
  // For mqtts. If empty, the system's authorities are trusted.
  std::filesystem::path ca_file;
  // The broker keeps frames for this name while the daemon is away.
  std::string client_id;
};

// One thread makes every call to libmosquitto, and connects again for ever.
class MqttSubscriber {
 public:
  // Gives the first attempt a few seconds, but succeeds without a broker.
  static absl::StatusOr<std::unique_ptr<MqttSubscriber>> Start(
      const MqttOptions& options, Ingest& ingest);

  // Stops reading, and publishes the acks that are owed.
  ~MqttSubscriber();

  const std::string& url() const { return options_.url; }
  bool subscribed() const { return subscribed_; }

 private:
  struct Ack {
    uint32_t device;
    std::string bytes;
  };
  using Client = std::unique_ptr<mosquitto, void (*)(mosquitto*)>;

  MqttSubscriber(MqttOptions options, MqttUrl url, SecretBytes password,
                 Doorbell doorbell, Ingest& ingest);

  void Run();
  absl::StatusOr<Client> NewClient();
  // Returns why the connection ended.
  std::string Converse(mosquitto* client);
  int Exchange(mosquitto* client);
  void OnConnect(mosquitto* client, int refusal);
  void OnSubscribe(bool granted);
  void SubmitParcel();
  void PublishAcks(mosquitto* client);
  void NoteFirstOutcome();

  const MqttOptions options_;
  const MqttUrl url_;
  // Ends in a zero, unless there is none.
  const SecretBytes password_;
  const Doorbell doorbell_;
  Ingest& ingest_;

  std::shared_ptr<Parcel> parcel_ = std::make_shared<Parcel>();
  // What the broker or the library last had to say against this connection.
  std::string complaint_;
  bool refused_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Ack> acks_;
  bool has_tried_ = false;

  std::atomic<bool> subscribed_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace sm4d

#endif  // SERVER_TELEMETRY_MQTT_SUBSCRIBER_H_
