// The client's calls for objects.

#include "client/cpp/client.h"
#include "client/cpp/connection.h"
#include "client/cpp/duplex.h"
#include "sm4d/v1/objects.grpc.pb.h"

namespace sm4d {
namespace {

// The last check that nothing went missing on the way.
absl::Status CheckSizes(uint64_t plaintext_bytes, uint64_t object_bytes) {
  const absl::StatusOr<uint64_t> held = PlaintextBytesOfObject(object_bytes);
  if (held.ok() && *held == plaintext_bytes) return absl::OkStatus();
  return Error(Code::kInternal,
               "the daemon reported success, but an object of {} bytes cannot "
               "hold {}",
               object_bytes, plaintext_bytes);
}

}  // namespace

absl::Status Client::EncryptObject(std::string_view key,
                                   std::string_view context, Source& source,
                                   Sink& sink) const {
  v1::EncryptObjectRequest opening;
  SM4D_ASSIGN_OR_RETURN(*opening.mutable_key(), NameForWire(key));
  opening.mutable_context()->assign(context);
  SM4D_ASSIGN_OR_RETURN(const auto stub,
                        connection_->StubFor<v1::ObjectService::Stub>());
  grpc::ClientContext call;
  const DuplexOutcome outcome =
      RunDuplex(call, *stub->EncryptObject(&call), opening, source, sink);
  SM4D_RETURN_IF_ERROR(outcome.local);
  SM4D_RETURN_IF_ERROR(connection_->Explain(outcome.remote, call));
  return CheckSizes(outcome.bytes_sent, outcome.bytes_received);
}

absl::Status Client::DecryptObject(std::string_view context, Source& source,
                                   Sink& sink) const {
  v1::DecryptObjectRequest opening;
  opening.mutable_context()->assign(context);
  SM4D_ASSIGN_OR_RETURN(const auto stub,
                        connection_->StubFor<v1::ObjectService::Stub>());
  grpc::ClientContext call;
  const DuplexOutcome outcome =
      RunDuplex(call, *stub->DecryptObject(&call), opening, source, sink);
  SM4D_RETURN_IF_ERROR(outcome.local);
  SM4D_RETURN_IF_ERROR(connection_->Explain(outcome.remote, call));
  return CheckSizes(outcome.bytes_received, outcome.bytes_sent);
}

}  // namespace sm4d
