#include <mutex>

#include "common/channel_settings.h"
#include "server/rpc/calls.h"
#include "server/rpc/handlers.h"
#include "sm4d/v1/objects.grpc.pb.h"

namespace sm4d {
namespace {

using Context = grpc::CallbackServerContext;

std::string KeyOf(const v1::EncryptObjectRequest& request) {
  return request.key();
}
std::string KeyOf(const v1::DecryptObjectRequest& /*request*/) { return {}; }

// Joins one gRPC stream to one ObjectStream, and deletes itself at the end.
//
// It reads raw messages and parses them itself. gRPC reports a message that
// does not parse as it does the end of the input, and an object must never be
// sealed as complete because of that.
template <typename Request, typename Response>
class ObjectReactor
    : public grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>,
      private StreamPeer {
 public:
  ObjectReactor(Context* context, ObjectService& objects, Direction direction)
      : context_(context), objects_(objects), direction_(direction) {
    StartRead(&incoming_);
  }

  void OnReadDone(bool ok) override {
    Request request;
    absl::Status status;
    if (ok &&
        !grpc::SerializationTraits<Request>::Deserialize(&incoming_, &request)
             .ok()) {
      status = Error(Code::kInvalidArgument, "a message does not parse");
    }
    const std::shared_ptr<ObjectStream> open = stream();
    if (open == nullptr) {
      if (status.ok()) status = Open(request, ok);
      if (!status.ok()) Finish(status);
      return;
    }
    if (!KeyOf(request).empty() || !request.context().empty()) {
      status.Update(
          Error(Code::kInvalidArgument,
                "only the first message may give a key or a context"));
    }
    if (status.ok()) {
      Feed(*open, request, ok);
    } else {
      open->Abort(status);
    }
  }

  void OnWriteDone(bool ok) override {
    outgoing_.Clear();
    const std::shared_ptr<ObjectStream> open = stream();
    if (!ok) open->Abort(absl::CancelledError("the caller is gone"));
    open->OutputTaken();
  }

  // With no stream yet, the first read is still out, and will fail.
  void OnCancel() override {
    if (const std::shared_ptr<ObjectStream> open = stream()) {
      open->Abort(absl::CancelledError("the call was cancelled"));
    }
  }

  void OnDone() override { delete this; }

 private:
  absl::Status Open(const Request& first, bool ok) {
    SM4D_ASSIGN_OR_RETURN(
        const std::shared_ptr<ObjectStream> opened,
        objects_.Open({.call = CallOf(context_, Priority::kBulk),
                       .direction = direction_,
                       .key_name = KeyOf(first),
                       .context = first.context()},
                      *this));
    {
      const std::scoped_lock lock(mutex_);
      stream_ = opened;
    }
    Feed(*opened, first, ok);
    return absl::OkStatus();
  }

  void Feed(ObjectStream& open, const Request& request, bool ok) {
    if (context_->IsCancelled()) {
      open.Abort(absl::CancelledError("the call was cancelled"));
    } else if (ok) {
      open.Push(absl::Cord(request.data()));
    } else {
      open.EndInput();
    }
  }

  std::shared_ptr<ObjectStream> stream() {
    const std::scoped_lock lock(mutex_);
    return stream_;
  }

  void RequestInput() override { StartRead(&incoming_); }

  void Send(absl::Cord output) override {
    Response response;
    SetData(response, output);
    bool owned = false;
    if (grpc::SerializationTraits<Response>::Serialize(response, &outgoing_,
                                                       &owned)
            .ok()) {
      StartWrite(&outgoing_);
    } else {
      OnWriteDone(false);
    }
  }

  void Finish(absl::Status status) override {
    ServerBidiReactor::Finish(ToGrpc(status));
  }

  Context* const context_;
  ObjectService& objects_;
  const Direction direction_;
  grpc::ByteBuffer incoming_;
  grpc::ByteBuffer outgoing_;
  std::mutex mutex_;
  std::shared_ptr<ObjectStream> stream_;
};

class ObjectHandler
    : public v1::ObjectService::WithRawCallbackMethod_EncryptObject<
          v1::ObjectService::WithRawCallbackMethod_DecryptObject<
              v1::ObjectService::Service>> {
 public:
  using Reactor = grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;

  explicit ObjectHandler(ObjectService& objects) : objects_(objects) {}

  Reactor* EncryptObject(Context* context) override {
    return new ObjectReactor<v1::EncryptObjectRequest,
                             v1::EncryptObjectResponse>(context, objects_,
                                                        Direction::kEncrypt);
  }

  Reactor* DecryptObject(Context* context) override {
    return new ObjectReactor<v1::DecryptObjectRequest,
                             v1::DecryptObjectResponse>(context, objects_,
                                                        Direction::kDecrypt);
  }

 private:
  ObjectService& objects_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeObjectHandler(ObjectService& objects) {
  return std::make_unique<ObjectHandler>(objects);
}

}  // namespace sm4d
