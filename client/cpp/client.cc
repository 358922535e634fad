// The client's calls for status and keys.

#include "client/cpp/client.h"

#include <cstdlib>
#include <utility>

#include "client/cpp/connection.h"
#include "client/cpp/pages.h"
#include "client/cpp/record_leases.h"
#include "sm4d/v1/daemon.grpc.pb.h"
#include "sm4d/v1/keys.grpc.pb.h"

namespace sm4d {
namespace {

using Keys = v1::KeyService::Stub;

template <typename Response>
absl::StatusOr<v1::Key> KeyIn(const absl::StatusOr<Response>& response) {
  if (!response.ok()) return response.status();
  return response->key();
}

template <typename Request>
absl::StatusOr<Request> Naming(std::string_view name) {
  Request request;
  SM4D_ASSIGN_OR_RETURN(*request.mutable_name(), NameForWire(name));
  return request;
}

absl::StatusOr<CipherIn> CipherInOf(const ClientOptions& options) {
  if (options.cipher_in) return *options.cipher_in;
  const char* name = std::getenv("SM4D_CIPHER_IN");
  if (name == nullptr || *name == '\0') return CipherIn::kAuto;
  if (const auto named = CipherInNamed(name)) return *named;
  return Error(Code::kInvalidArgument,
               "$SM4D_CIPHER_IN must be auto, client or daemon, not {}",
               Quoted(name));
}

}  // namespace

absl::StatusOr<Client> Client::Connect(const ClientOptions& options) {
  SM4D_ASSIGN_OR_RETURN(const CipherIn cipher_in, CipherInOf(options));
  SM4D_ASSIGN_OR_RETURN(auto connection, Connection::Connect(options));
  return Client(std::move(connection), cipher_in);
}

absl::StatusOr<Client> Client::Create(std::string_view address) {
  return Connect({.address = std::string(address)});
}

Client::Client(std::shared_ptr<Connection> connection, CipherIn cipher_in)
    : connection_(std::move(connection)),
      derived_keys_(std::make_shared<DerivedKeys>(connection_, cipher_in)),
      leases_(std::make_shared<RecordLeases>(derived_keys_)) {}

const std::string& Client::address() const { return connection_->address(); }

absl::StatusOr<v1::GetStatusResponse> Client::GetStatus() const {
  return connection_->Call(&v1::DaemonService::Stub::GetStatus,
                           v1::GetStatusRequest());
}

absl::StatusOr<v1::Key> Client::CreateKey(std::string_view name,
                                          Purpose purpose,
                                          bool allow_encrypt) const {
  SM4D_ASSIGN_OR_RETURN(auto request, Naming<v1::CreateKeyRequest>(name));
  request.set_purpose(static_cast<v1::Purpose>(purpose));
  request.set_allow_encrypt(allow_encrypt);
  return KeyIn(connection_->Call(&Keys::CreateKey, request));
}

absl::StatusOr<v1::Key> Client::ImportKey(std::string_view name,
                                          Purpose purpose, Bytes material,
                                          bool new_version,
                                          bool allow_encrypt) const {
  SM4D_ASSIGN_OR_RETURN(auto request, Naming<v1::ImportKeyRequest>(name));
  request.set_purpose(static_cast<v1::Purpose>(purpose));
  request.set_new_version(new_version);
  request.set_allow_encrypt(allow_encrypt);
  std::string& copy = request.mutable_material()->assign(AsText(material));
  absl::StatusOr<v1::Key> key =
      KeyIn(connection_->Call(&Keys::ImportKey, request));
  sm4::Wipe(copy.data(), copy.size());
  return key;
}

absl::StatusOr<v1::Key> Client::RotateKey(std::string_view name,
                                          bool callers_name_version) const {
  SM4D_ASSIGN_OR_RETURN(auto request, Naming<v1::RotateKeyRequest>(name));
  request.set_callers_name_version(callers_name_version);
  return KeyIn(connection_->Call(&Keys::RotateKey, request));
}

absl::StatusOr<v1::Key> Client::GetKey(std::string_view name) const {
  SM4D_ASSIGN_OR_RETURN(const auto request, Naming<v1::GetKeyRequest>(name));
  return KeyIn(connection_->Call(&Keys::GetKey, request));
}

absl::StatusOr<v1::Key> Client::GetKeyById(const KeyId& id) const {
  v1::GetKeyRequest request;
  request.set_key_id(std::string(AsText(id)));
  return KeyIn(connection_->Call(&Keys::GetKey, request));
}

absl::StatusOr<std::vector<v1::Key>> Client::ListKeys() const {
  return AllPages<v1::Key>(
      *connection_, &Keys::ListKeys,
      [](const auto& page) -> auto& { return page.keys(); });
}

}  // namespace sm4d
