#include "server/api/grpc/handlers.h"
#include "server/api/grpc/stream_reactor.h"
#include "sm4d/v1/objects.grpc.pb.h"

namespace sm4d {
namespace {

std::string KeyOf(const v1::EncryptObjectRequest& request) {
  return request.key();
}
std::string KeyOf(const v1::DecryptObjectRequest& /*request*/) { return {}; }

template <typename Request, typename Response>
class ObjectReactor : public StreamReactor<Request, Response> {
 public:
  ObjectReactor(Context* context, ObjectService& objects, Direction direction)
      : StreamReactor<Request, Response>(context),
        objects_(objects),
        direction_(direction) {}

 private:
  absl::StatusOr<std::shared_ptr<Stream>> Open(Call call, const Request& first,
                                               StreamPeer& peer) override {
    return objects_.Open(std::move(call),
                         {.direction = direction_,
                          .key_name = KeyOf(first),
                          .context = first.context()},
                         peer);
  }

  absl::Status CheckLater(const Request& request) override {
    if (KeyOf(request).empty() && request.context().empty()) {
      return absl::OkStatus();
    }
    return Error(Code::kInvalidArgument,
                 "only the first message may give a key or a context");
  }

  ObjectService& objects_;
  const Direction direction_;
};

class ObjectHandler
    : public v1::ObjectService::WithRawCallbackMethod_EncryptObject<
          v1::ObjectService::WithRawCallbackMethod_DecryptObject<
              v1::ObjectService::Service>> {
 public:
  explicit ObjectHandler(ObjectService& objects) : objects_(objects) {}

  BytesReactor* EncryptObject(Context* context) override {
    return StartReactor<
        ObjectReactor<v1::EncryptObjectRequest, v1::EncryptObjectResponse>>(
        context, objects_, Direction::kEncrypt);
  }

  BytesReactor* DecryptObject(Context* context) override {
    return StartReactor<
        ObjectReactor<v1::DecryptObjectRequest, v1::DecryptObjectResponse>>(
        context, objects_, Direction::kDecrypt);
  }

 private:
  ObjectService& objects_;
};

}  // namespace

void AddObjectHandlers(Daemon& daemon, Handlers& handlers) {
  handlers.push_back({v1::ObjectService::service_full_name(),
                      std::make_unique<ObjectHandler>(daemon.objects())});
}

}  // namespace sm4d
