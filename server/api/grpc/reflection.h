// gRPC's reflection service, which anyone may call. The library's own would
// parse whatever it is sent, and keep a thread for each stream.

#ifndef SERVER_API_GRPC_REFLECTION_H_
#define SERVER_API_GRPC_REFLECTION_H_

#include <grpcpp/grpcpp.h>

#include <memory>
#include <string>
#include <vector>

namespace sm4d {

// Lists `services`, health and itself, and describes all that is linked in.
std::unique_ptr<grpc::Service> MakeReflection(
    std::vector<std::string> services);

}  // namespace sm4d

#endif  // SERVER_API_GRPC_REFLECTION_H_
