// This stands where gRPC's generated code does, and uses the same internal
// classes.

#include "server/api/grpc/guarded_service.h"

#include <google/protobuf/descriptor.h>
#include <grpcpp/impl/rpc_service_method.h>
#include <grpcpp/impl/service_type.h>

#include <deque>
#include <string>
#include <type_traits>
#include <utility>

#include "server/api/grpc/calls.h"
#include "server/api/grpc/parsing.h"

namespace sm4d {
namespace {

using google::protobuf::MethodDescriptor;
using grpc::internal::MethodHandler;
using grpc::internal::RpcMethod;

// However it is parsed, a request this small takes less than every call is
// counted for.
constexpr size_t kHarmlessBytes = 256;

// gRPC's header asserts that a ByteBuffer is this pointer and nothing else.
grpc_byte_buffer*& PointerIn(grpc::ByteBuffer& buffer) {
  static_assert(std::is_standard_layout_v<grpc::ByteBuffer>);
  return *reinterpret_cast<grpc_byte_buffer**>(&buffer);
}

class GuardedMethod : public MethodHandler {
 public:
  GuardedMethod(const MethodDescriptor& method, MethodHandler& handler,
                bool reads_request)
      : method_(method), handler_(handler), reads_request_(reads_request) {}

  // Only keeps the bytes, for RunHandler.
  void* Deserialize(grpc_call* /*call*/, grpc_byte_buffer* request,
                    grpc::Status* /*status*/, void** kept) override {
    *kept = request;
    return nullptr;
  }

  void RunHandler(const HandlerParameter& call) override {
    const bool is_known = DoorOf(call).Authenticate(row_);
    if (method_.client_streaming()) return handler_.RunHandler(call);
    if (is_known && reads_request_) return Read(call);
    grpc::ByteBuffer request;
    if (!reads_request_) {
      PointerIn(request) = static_cast<grpc_byte_buffer*>(call.internal_data);
    }
    if (!is_known) request.Clear();
    Serve(call, request);
  }

 private:
  struct PendingRead : grpc_completion_queue_functor {
    const GuardedMethod& method;
    HandlerParameter call;
    grpc::ByteBuffer request;
  };

  static Door& DoorOf(const HandlerParameter& call) {
    return Door::Of(static_cast<Context*>(call.server_context));
  }

  void Read(const HandlerParameter& call) const {
    const auto done = [](grpc_completion_queue_functor* tag, int /*ok*/) {
      const std::unique_ptr<PendingRead> read(static_cast<PendingRead*>(tag));
      read->method.Serve(read->call, read->request);
    };
    auto* read = new PendingRead{{.functor_run = done}, *this, call, {}};
    grpc_op receive = {.op = GRPC_OP_RECV_MESSAGE};
    receive.data.recv_message.recv_message = &PointerIn(read->request);
    grpc_completion_queue_functor* tag = read;
    if (grpc_call_start_batch(call.call->call(), &receive, 1, tag, nullptr) !=
        GRPC_CALL_OK) {
      done(tag, 0);
    }
  }

  absl::Status Count(Door& door, grpc::ByteBuffer& request) const {
    if (!request.Valid()) {
      return Error(Code::kInvalidArgument,
                   "the call ended before a request of an allowed size came");
    }
    const size_t size = request.Length();
    if (size <= kHarmlessBytes) return door.Reserve(size, 0);
    SM4D_ASSIGN_OR_RETURN(
        const size_t cost,
        ParsingCost(request, *method_.input_type(), kMaxParsingBytes));
    return door.Reserve(size, cost);
  }

  void Serve(const HandlerParameter& call, grpc::ByteBuffer& request) const {
    Door& door = DoorOf(call);
    if (absl::Status counted = Count(door, request); !counted.ok()) {
      door.Refuse(counted);
      request.Clear();
    }
    // A unary handler makes its messages even if there are no bytes to parse.
    grpc::Status parsed;
    void* messages = nullptr;
    void* message = handler_.Deserialize(
        call.call->call(), std::exchange(PointerIn(request), nullptr), &parsed,
        &messages);
    if (!parsed.ok()) door.Refuse(Unparsable());
    if (!parsed.ok() && method_.server_streaming()) {
      message = handler_.Deserialize(call.call->call(),
                                     grpc_raw_byte_buffer_create(nullptr, 0),
                                     &parsed, &messages);
    }
    handler_.RunHandler({call.call, call.server_context, message,
                         grpc::Status::OK, messages, call.call_requester});
  }

  const MethodDescriptor& method_;
  const Method& row_ = MethodNamed(std::string(method_.name()));
  MethodHandler& handler_;
  const bool reads_request_;
};

class GuardedService : public grpc::Service {
 public:
  GuardedService(Handler handler, bool is_unix_socket)
      : service_(std::move(handler.service)) {
    const auto* type =
        google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(
            handler.name);
    // Generated code numbers the methods as the descriptor does.
    for (int i = 0; i < type->method_count(); ++i) {
      const MethodDescriptor& method = *type->method(i);
      const std::string& path = paths_.emplace_back(
          fmt::format("/{}/{}", handler.name, std::string(method.name())));
      // The two kinds look the same on the wire.
      const bool gets_request = is_unix_socket && !method.client_streaming();
      AddMethod(new grpc::internal::RpcServiceMethod(
          path.c_str(),
          gets_request ? RpcMethod::NORMAL_RPC : RpcMethod::BIDI_STREAMING,
          nullptr));
      MethodHandler* inner = (*service_.*&GuardedService::GetHandler)(i);
      MarkMethodRawCallback(i,
                            new GuardedMethod(method, *inner, !gets_request));
    }
  }

 private:
  const std::unique_ptr<grpc::Service> service_;
  // gRPC keeps pointers into these.
  std::deque<std::string> paths_;
};

}  // namespace

std::unique_ptr<grpc::Service> Guard(Handler handler, bool is_unix_socket) {
  return std::make_unique<GuardedService>(std::move(handler), is_unix_socket);
}

}  // namespace sm4d
