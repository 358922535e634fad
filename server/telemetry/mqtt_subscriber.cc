#include "server/telemetry/mqtt_subscriber.h"

#include <fcntl.h>
#include <mosquitto.h>
#include <poll.h>
#include <pthread.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "common/text/key_file.h"
#include "common/text/text_reader.h"

namespace sm4d {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr int kKeepAliveSeconds = 30;
constexpr seconds kConnectTimeout(15);
constexpr seconds kStartPatience(3);
constexpr milliseconds kFirstPause(100);
constexpr milliseconds kLongestPause(3000);
constexpr int kMqttTickMilliseconds = 500;

bool Consume(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

absl::StatusOr<SecretBytes> ReadPassword(const std::filesystem::path& path) {
  if (path.empty()) return SecretBytes();
  SM4D_ASSIGN_OR_RETURN(const SecretBytes contents,
                        ReadTextFile(path, kMaxKeyFileBytes));
  const std::string_view text = AsText(contents);
  const Bytes line = AsBytes(text.substr(0, text.find_first_of("\r\n")));
  SecretBytes password(line.begin(), line.end());
  password.push_back(0);
  return password;
}

MqttSubscriber& Self(void* context) {
  return *static_cast<MqttSubscriber*>(context);
}

}  // namespace

absl::StatusOr<MqttUrl> MqttUrl::Parse(std::string_view url) {
  MqttUrl parsed;
  std::string_view rest = url;
  parsed.tls = Consume(rest, "mqtts://") || Consume(rest, "ssl://");
  bool good = parsed.tls || Consume(rest, "mqtt://") || Consume(rest, "tcp://");
  if (const size_t at = rest.rfind('@'); at != std::string_view::npos) {
    parsed.user = rest.substr(0, at);
    rest.remove_prefix(at + 1);
    if (parsed.user.find(':') != std::string::npos) {
      return Error(Code::kInvalidArgument,
                   "the MQTT address must hold no password; put that in a file "
                   "named by the setting telemetry.mqtt_password_file");
    }
  }
  std::string broker(rest.substr(0, rest.find('/')));
  rest.remove_prefix(broker.size());
  while (rest.ends_with('/')) rest.remove_suffix(1);
  if (Consume(rest, "/")) parsed.prefix = rest;
  if (broker.ends_with(']') || broker.find(':') == std::string::npos) {
    broker += parsed.tls ? ":8883" : ":1883";
  }
  const absl::StatusOr<HostPort> where = ParseHostPort(broker);
  good = good && where.ok() &&
         mosquitto_pub_topic_check(parsed.prefix.c_str()) == MOSQ_ERR_SUCCESS;
  if (!good) {
    return Error(Code::kInvalidArgument,
                 "{} is not an MQTT address; write "
                 "mqtt[s]://[USER@]HOST[:PORT][/PREFIX], with no + or #",
                 Quoted(url));
  }
  parsed.broker = *where;
  return parsed;
}

absl::StatusOr<std::unique_ptr<MqttSubscriber>> MqttSubscriber::Start(
    const MqttOptions& options, Ingest& ingest) {
  static const int kInitialized = mosquitto_lib_init();
  if (kInitialized != MOSQ_ERR_SUCCESS) {
    return Error(Code::kInternal, "libmosquitto did not start");
  }
  SM4D_ASSIGN_OR_RETURN(MqttUrl url, MqttUrl::Parse(options.url));
  if (!options.password_file.empty() && url.user.empty()) {
    return Error(Code::kInvalidArgument,
                 "an MQTT password needs a user; write mqtt://USER@HOST");
  }
  if (!options.ca_file.empty()) {
    if (!url.tls) {
      return Error(Code::kInvalidArgument,
                   "telemetry.mqtt_ca_file needs an mqtts:// address");
    }
    SM4D_RETURN_IF_ERROR(File::Open(options.ca_file, O_RDONLY).status());
  }
  SM4D_ASSIGN_OR_RETURN(SecretBytes password,
                        ReadPassword(options.password_file));
  SM4D_ASSIGN_OR_RETURN(Doorbell doorbell, Doorbell::Create());
  std::unique_ptr<MqttSubscriber> subscriber(
      new MqttSubscriber(options, std::move(url), std::move(password),
                         std::move(doorbell), ingest));
  std::unique_lock lock(subscriber->mutex_);
  subscriber->changed_.wait_for(lock, kStartPatience,
                                [&] { return subscriber->has_tried_; });
  return subscriber;
}

MqttSubscriber::MqttSubscriber(MqttOptions options, MqttUrl url,
                               SecretBytes password, Doorbell doorbell,
                               Ingest& ingest)
    : options_(std::move(options)),
      url_(std::move(url)),
      password_(std::move(password)),
      doorbell_(std::move(doorbell)),
      ingest_(ingest),
      thread_(&MqttSubscriber::Run, this) {
  pthread_setname_np(thread_.native_handle(), "sm4d-mqtt");
}

MqttSubscriber::~MqttSubscriber() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  doorbell_.Ring();
  thread_.join();
}

void MqttSubscriber::Run() {
  milliseconds pause = kFirstPause;
  std::string last_reason;
  while (!stopping_) {
    complaint_.clear();
    refused_ = false;
    std::string reason;
    if (const absl::StatusOr<Client> client = NewClient(); client.ok()) {
      reason = Converse(client->get());
    } else {
      reason = MessageOf(client.status());
    }
    if (subscribed_.exchange(false)) {
      pause = kFirstPause;
      last_reason.clear();
    }
    if (!stopping_ && std::exchange(last_reason, reason) != reason) {
      spdlog::warn("telemetry: no connection to {}, and trying again: {}",
                   Quoted(url()), reason);
    }
    NoteFirstOutcome();
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, pause, [&] { return stopping_.load(); });
    pause = std::min(2 * pause, kLongestPause);
  }
  ingest_.Drain();
}

absl::StatusOr<MqttSubscriber::Client> MqttSubscriber::NewClient() {
  Client owner(mosquitto_new(options_.client_id.c_str(),
                             /*clean_session=*/false, this),
               mosquitto_destroy);
  mosquitto* client = owner.get();
  if (client == nullptr) return FileError("make", "an MQTT client");
  mosquitto_connect_callback_set(
      client, [](mosquitto* connected, void* self, int refusal) {
        Self(self).OnConnect(connected, refusal);
      });
  mosquitto_subscribe_callback_set(
      client, [](mosquitto*, void* self, int, int count, const int* levels) {
        Self(self).OnSubscribe(count == 1 && levels[0] <= 2);
      });
  mosquitto_message_callback_set(
      client, [](mosquitto*, void* self, const mosquitto_message* message) {
        Self(self).parcel_->Add({static_cast<const uint8_t*>(message->payload),
                                 static_cast<size_t>(message->payloadlen)});
      });
  if (url_.tls) {
    mosquitto_log_callback_set(
        client, [](mosquitto*, void* self, int level, const char* text) {
          std::string& complaint = Self(self).complaint_;
          if (level == MOSQ_LOG_ERR && complaint.empty()) complaint = text;
        });
  }

  int result = mosquitto_int_option(client, MOSQ_OPT_TCP_NODELAY, 1);
  if (result == MOSQ_ERR_SUCCESS && !url_.user.empty()) {
    result = mosquitto_username_pw_set(
        client, url_.user.c_str(),
        password_.empty() ? nullptr : AsText(password_).data());
  }
  if (result == MOSQ_ERR_SUCCESS && url_.tls) {
    result = options_.ca_file.empty()
                 ? mosquitto_int_option(client, MOSQ_OPT_TLS_USE_OS_CERTS, 1)
                 : mosquitto_tls_set(client, options_.ca_file.c_str(), nullptr,
                                     nullptr, nullptr, nullptr);
  }
  if (result == MOSQ_ERR_SUCCESS) {
    result = mosquitto_connect_async(client, url_.broker.host.c_str(),
                                     url_.broker.port, kKeepAliveSeconds);
  }
  if (result != MOSQ_ERR_SUCCESS) {
    return absl::UnavailableError(
        complaint_.empty() ? mosquitto_strerror(result) : complaint_.c_str());
  }
  return owner;
}

std::string MqttSubscriber::Converse(mosquitto* client) {
  const Clock::time_point deadline = Clock::now() + kConnectTimeout;
  while (!stopping_) {
    const int result = Exchange(client);
    if (result != MOSQ_ERR_SUCCESS && complaint_.empty()) {
      complaint_ = mosquitto_strerror(result);
    }
    SubmitParcel();
    if (result != MOSQ_ERR_SUCCESS || refused_) return complaint_;
    if (!subscribed_ && Clock::now() >= deadline) return "it does not answer";
    PublishAcks(client);
  }
  ingest_.Drain();
  PublishAcks(client);
  mosquitto_disconnect(client);
  return "";
}

// The library's own loop uses select, which fails once the TCP listener has
// taken the first 1,024 descriptors.
int MqttSubscriber::Exchange(mosquitto* client) {
  if (mosquitto_socket(client) < 0) return MOSQ_ERR_CONN_LOST;
  const int16_t events =
      mosquitto_want_write(client) ? POLLIN | POLLOUT : POLLIN;
  std::array<pollfd, 2> watched = {{{mosquitto_socket(client), events, 0},
                                    {doorbell_.descriptor(), POLLIN, 0}}};
  poll(watched.data(), watched.size(), kMqttTickMilliseconds);
  if ((watched[0].revents & (POLLERR | POLLHUP)) != 0 && !subscribed_ &&
      (watched[0].revents & POLLIN) == 0) {
    return MOSQ_ERR_NO_CONN;
  }
  // A call reads one packet. TLS may hold more of them than poll can see.
  int result = MOSQ_ERR_SUCCESS;
  size_t before = 0;
  do {
    before = parcel_->size();
    result = mosquitto_loop_read(client, 1);
  } while (result == MOSQ_ERR_SUCCESS && parcel_->size() > before &&
           !parcel_->full());
  if (result == MOSQ_ERR_SUCCESS) result = mosquitto_loop_write(client, 1);
  return result == MOSQ_ERR_SUCCESS ? mosquitto_loop_misc(client) : result;
}

void MqttSubscriber::OnConnect(mosquitto* client, int refusal) {
  if (refusal != 0) {
    complaint_ = mosquitto_connack_string(refusal);
    refused_ = true;
    return;
  }
  mosquitto_subscribe(client, nullptr, (url_.prefix + "/up/#").c_str(),
                      /*qos=*/1);
}

void MqttSubscriber::OnSubscribe(bool granted) {
  if (!granted) {
    complaint_ = fmt::format("it refuses a subscription to {}",
                             Quoted(url_.prefix + "/up/#"));
    refused_ = true;
    return;
  }
  spdlog::info("telemetry: subscribed to {} at {}",
               Quoted(url_.prefix + "/up/#"), Quoted(url()));
  subscribed_ = true;
  NoteFirstOutcome();
}

void MqttSubscriber::SubmitParcel() {
  if (parcel_->size() == 0) return;
  ingest_.Submit(
      std::exchange(parcel_, std::make_shared<Parcel>()),
      [this](const Parcel& parcel) {
        const std::scoped_lock lock(mutex_);
        for (const Parcel::Item& item : parcel.items()) {
          const Bytes ack = Parcel::AckOf(item);
          if (ack.empty()) continue;
          acks_.push_back({item.frame.device, std::string(AsText(ack))});
        }
        doorbell_.Ring();
      });
  ingest_.WaitForRoom();
}

// With no promise of delivery: a device that misses one sends its frame again.
void MqttSubscriber::PublishAcks(mosquitto* client) {
  std::vector<Ack> acks;
  {
    const std::scoped_lock lock(mutex_);
    doorbell_.Clear();
    if (subscribed_) acks.swap(acks_);
  }
  for (const Ack& ack : acks) {
    const std::string topic = fmt::format("{}/ack/{}", url_.prefix, ack.device);
    mosquitto_publish(client, nullptr, topic.c_str(),
                      static_cast<int>(ack.bytes.size()), ack.bytes.data(),
                      /*qos=*/0, /*retain=*/false);
  }
}

void MqttSubscriber::NoteFirstOutcome() {
  const std::scoped_lock lock(mutex_);
  has_tried_ = true;
  changed_.notify_all();
}

}  // namespace sm4d
