#include "client/cpp/credentials.h"

#include <fcntl.h>

#include <algorithm>
#include <utility>

#include "common/key_file.h"
#include "common/pem.h"

namespace sm4d {
namespace {

namespace rpc = grpc::experimental;

class Presenter : public rpc::Interceptor {
 public:
  explicit Presenter(Bytes bearer) : bearer_(bearer) {}

  void Intercept(rpc::InterceptorBatchMethods* methods) override {
    if (methods->QueryInterceptionHookPoint(
            rpc::InterceptionHookPoints::PRE_SEND_INITIAL_METADATA)) {
      methods->GetSendInitialMetadata()->emplace("authorization",
                                                 AsText(bearer_));
    }
    methods->Proceed();
  }

 private:
  Bytes bearer_;
};

class PresenterFactory : public rpc::ClientInterceptorFactoryInterface {
 public:
  explicit PresenterFactory(SecretBytes bearer) : bearer_(std::move(bearer)) {}

  rpc::Interceptor* CreateClientInterceptor(
      rpc::ClientRpcInfo* /*call*/) override {
    return new Presenter(bearer_);
  }

 private:
  const SecretBytes bearer_;
};

}  // namespace

absl::StatusOr<SecretBytes> BearerOf(const ClientOptions& options) {
  SecretBytes token(options.token.begin(), options.token.end());
  if (token.empty()) {
    if (options.token_file.empty()) return token;
    SM4D_ASSIGN_OR_RETURN(const File file,
                          File::Open(options.token_file, O_RDONLY));
    SM4D_ASSIGN_OR_RETURN(token, ReadKeyFile(file));
  }
  // White space, byte-order marks and the other half of UTF-16.
  std::erase_if(token, [](uint8_t byte) { return byte <= ' ' || byte > '~'; });
  if (!AsText(token).starts_with("sm4d_")) {
    return Error(Code::kInvalidArgument,
                 "{} does not hold a token; `sm4ctl token create` makes one, "
                 "which starts with sm4d_",
                 options.token.empty() ? Quoted(options.token_file)
                                       : "the token option");
  }
  const Bytes scheme = AsBytes("Bearer ");
  SecretBytes bearer(scheme.size() + token.size());
  std::ranges::copy(token, std::ranges::copy(scheme, bearer.begin()).out);
  return bearer;
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> TlsOf(
    const ClientOptions& options) {
  grpc::SslCredentialsOptions tls;
  if (!options.ca_file.empty()) {
    SM4D_ASSIGN_OR_RETURN(tls.pem_root_certs, ReadAuthorities(options.ca_file));
  }
  if (options.cert_file.empty() != options.cert_key_file.empty()) {
    return Error(Code::kInvalidArgument,
                 "a client certificate needs both --cert-file and "
                 "--cert-key-file");
  }
  if (!options.cert_file.empty()) {
    SM4D_ASSIGN_OR_RETURN(
        const Identity identity,
        ReadIdentity(options.cert_file, options.cert_key_file));
    tls.pem_cert_chain = identity.chain;
    tls.pem_private_key = AsText(identity.key);
  }
  auto credentials = grpc::SslCredentials(tls);
  sm4::Wipe(tls.pem_private_key.data(), tls.pem_private_key.size());
  return credentials;
}

std::vector<std::unique_ptr<rpc::ClientInterceptorFactoryInterface>> Presenting(
    const SecretBytes& bearer) {
  std::vector<std::unique_ptr<rpc::ClientInterceptorFactoryInterface>> list;
  if (!bearer.empty()) {
    list.push_back(std::make_unique<PresenterFactory>(bearer));
  }
  return list;
}

}  // namespace sm4d
