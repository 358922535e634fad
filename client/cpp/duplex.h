// Runs one two-way stream whose messages carry `data`: a Source into it, and
// its replies into a Sink.

#ifndef CLIENT_CPP_DUPLEX_H_
#define CLIENT_CPP_DUPLEX_H_

#include <grpcpp/grpcpp.h>

#include <atomic>
#include <memory>
#include <thread>

#include "client/cpp/streams.h"
#include "common/transport/channel_settings.h"

namespace sm4d {

struct DuplexOutcome {
  // The first of these that is not OK is the cause of a failure.
  absl::Status local;
  grpc::Status remote;
  uint64_t bytes_sent = 0;
  uint64_t bytes_received = 0;
};

// The next message's worth, in memory that is wiped once gRPC has sent it.
// Empty at the end.
inline absl::StatusOr<absl::Cord> ReadMessage(Source& source) {
  auto buffer = std::make_unique_for_overwrite<uint8_t[]>(kStreamMessageBytes);
  const MutableBytes room(buffer.get(), kStreamMessageBytes);
  SM4D_ASSIGN_OR_RETURN(const size_t size, source.Read(room));
  const std::string_view text = AsText(room.first(size));
  return absl::MakeCordFromExternal(
      {text.data(), text.size()},
      [buffer = std::move(buffer), size] { sm4::Wipe(buffer.get(), size); });
}

// `opening` is sent first, so that a refusal comes without waiting for input.
template <typename Request, typename Response>
DuplexOutcome RunDuplex(grpc::ClientContext& context,
                        grpc::ClientReaderWriter<Request, Response>& stream,
                        const Request& opening, Source& source, Sink& sink) {
  DuplexOutcome outcome;
  absl::Status source_status;
  std::atomic<bool> call_ended = false;
  std::atomic<bool> source_ended = false;
  std::thread sender([&] {
    for (bool open = stream.Write(opening); open && !call_ended;) {
      const absl::StatusOr<absl::Cord> data = ReadMessage(source);
      if (!data.ok()) {
        if (!call_ended) source_status = data.status();
        // Closing instead would tell the daemon that the input is complete.
        if (!call_ended) context.TryCancel();
        return;
      }
      if (data->empty()) {
        source_ended = true;
        stream.WritesDone();
        return;
      }
      outcome.bytes_sent += data->size();
      Request request;
      SetData(request, *data);
      open = stream.Write(request);
    }
  });

  for (Response response; outcome.local.ok() && stream.Read(&response);) {
    outcome.bytes_received += response.data().size();
    outcome.local = sink.Write(absl::Cord(response.data()));
  }
  call_ended = true;
  if (!outcome.local.ok()) context.TryCancel();
  if (!source_ended) source.Interrupt();
  sender.join();

  outcome.remote = stream.Finish();
  outcome.local.Update(source_status);
  if (outcome.remote.ok() && !source_ended) {
    outcome.local.Update(
        absl::InternalError("the daemon stopped reading early"));
  }
  return outcome;
}

}  // namespace sm4d

#endif  // CLIENT_CPP_DUPLEX_H_
