// Tokens and certificates, from their files to gRPC.

#ifndef CLIENT_CPP_CREDENTIALS_H_
#define CLIENT_CPP_CREDENTIALS_H_

#include <grpcpp/grpcpp.h>
#include <grpcpp/support/client_interceptor.h>

#include <memory>
#include <vector>

#include "client/cpp/options.h"
#include "common/base/status.h"

namespace sm4d {

class Bearer;

// Null if there is no token. A token file is read again whenever it changes.
absl::StatusOr<std::shared_ptr<Bearer>> BearerOf(const ClientOptions& options);

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> TlsOf(
    const ClientOptions& options);

// What makes a channel send `bearer` with each call. gRPC's own call
// credentials would not be sent over a Unix socket.
std::vector<
    std::unique_ptr<grpc::experimental::ClientInterceptorFactoryInterface>>
Presenting(const std::shared_ptr<Bearer>& bearer);

}  // namespace sm4d

#endif  // CLIENT_CPP_CREDENTIALS_H_
