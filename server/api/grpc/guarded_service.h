// Puts the Gate ahead of reading and parsing. Left to itself, gRPC does both
// for a unary call before any of our code has seen who calls.

#ifndef SERVER_API_GRPC_GUARDED_SERVICE_H_
#define SERVER_API_GRPC_GUARDED_SERVICE_H_

#include <memory>

#include "server/api/grpc/handlers.h"

namespace sm4d {

// The service to register in place of `handler`'s, on a server whose contexts
// are Doors. Each call is authenticated, and its request is bounded and
// counted. If that fails, the handler gets an empty request, and its Door
// refuses the call. A handler that reads a stream takes its messages as bytes,
// and calls ParseFlat.
//
// From the network, a request is read only once its caller is known. On the
// Unix socket, whoever can connect is the administrator, so gRPC reads it
// together with the headers, which is faster.
std::unique_ptr<grpc::Service> Guard(Handler handler, bool is_unix_socket);

}  // namespace sm4d

#endif  // SERVER_API_GRPC_GUARDED_SERVICE_H_
