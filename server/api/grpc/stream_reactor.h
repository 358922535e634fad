// Joins one gRPC stream, whose messages carry `data`, to one Stream.

#ifndef SERVER_API_GRPC_STREAM_REACTOR_H_
#define SERVER_API_GRPC_STREAM_REACTOR_H_

#include <memory>
#include <mutex>
#include <utility>

#include "common/transport/channel_settings.h"
#include "server/api/grpc/calls.h"
#include "server/api/grpc/parsing.h"
#include "server/services/stream.h"

namespace sm4d {

using BytesReactor =
    grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;

// Made by StartReactor, and deletes itself at the end.
//
// It reads bytes and parses them itself. gRPC reports a message that does not
// parse as it does the end of the input, and an input must never be sealed as
// complete because of that.
template <typename Request, typename Response>
class StreamReactor : public BytesReactor, private StreamPeer {
 public:
  explicit StreamReactor(Context* context) : door_(Door::Of(context)) {}

  void Admit() {
    const absl::Status admitted = door_.Admit();
    admitted.ok() ? RequestInput() : Finish(admitted);
  }

  void RequestInput() override { StartRead(&incoming_); }

  void OnReadDone(bool ok) override {
    Request request;
    absl::Status status = door_.Readmit();
    if (ok) door_.receipt().bytes_in += incoming_.Length();
    if (ok && status.ok()) status = ParseFlat(incoming_, request);
    const std::shared_ptr<Stream> open = stream();
    if (open == nullptr) {
      if (status.ok()) status = Begin(request, ok);
      if (!status.ok()) Finish(status);
      return;
    }
    status.Update(CheckLater(request));
    if (status.ok()) {
      Feed(*open, request, ok);
    } else {
      open->Abort(status);
    }
  }

  void OnWriteDone(bool ok) override {
    outgoing_.Clear();
    const std::shared_ptr<Stream> open = stream();
    if (!ok) open->Abort(absl::CancelledError("the caller is gone"));
    open->OutputTaken();
  }

  // With no stream yet, the first read is still out, and will fail.
  void OnCancel() override {
    if (const std::shared_ptr<Stream> open = stream()) {
      open->Abort(absl::CancelledError("the call was cancelled"));
    }
  }

  void OnDone() override { delete this; }

 private:
  // A stream for the first message, whose data is pushed afterwards.
  virtual absl::StatusOr<std::shared_ptr<Stream>> Open(Call call,
                                                       const Request& first,
                                                       StreamPeer& peer) = 0;
  // Refuses a later message that has what only the first may.
  virtual absl::Status CheckLater(const Request& request) = 0;

  absl::Status Begin(const Request& first, bool ok) {
    Call call = door_.call();
    call.urgency.priority = Priority::kBulk;
    SM4D_ASSIGN_OR_RETURN(const std::shared_ptr<Stream> opened,
                          Open(std::move(call), first, *this));
    {
      const std::scoped_lock lock(mutex_);
      stream_ = opened;
    }
    Feed(*opened, first, ok);
    return absl::OkStatus();
  }

  void Feed(Stream& open, const Request& request, bool ok) {
    if (door_.IsCancelled()) {
      open.Abort(absl::CancelledError("the call was cancelled"));
    } else if (ok) {
      open.Push(absl::Cord(request.data()));
    } else {
      open.EndInput();
    }
  }

  std::shared_ptr<Stream> stream() {
    const std::scoped_lock lock(mutex_);
    return stream_;
  }

  void Send(absl::Cord output) override {
    // The key may have been leased on grants as old as the stream.
    if (const absl::Status admitted = door_.Readmit(); !admitted.ok()) {
      stream()->Abort(admitted);
      return OnWriteDone(false);
    }
    door_.receipt().bytes_out += output.size();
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
    BytesReactor::Finish(door_.Close(status));
  }

  Door& door_;
  grpc::ByteBuffer incoming_;
  grpc::ByteBuffer outgoing_;
  std::mutex mutex_;
  std::shared_ptr<Stream> stream_;
};

template <typename Subclass, typename... Arguments>
BytesReactor* StartReactor(Arguments&&... arguments) {
  auto* reactor = new Subclass(std::forward<Arguments>(arguments)...);
  reactor->Admit();
  return reactor;
}

}  // namespace sm4d

#endif  // SERVER_API_GRPC_STREAM_REACTOR_H_
