// The echo: what gRPC costs with no work behind it.

#ifndef BENCH_ECHO_SERVER_H_
#define BENCH_ECHO_SERVER_H_

#include <string>
#include <string_view>

namespace sm4d::bench {

// sm4bench runs itself with this and a socket's path, to get a process to time.
inline constexpr std::string_view kEchoServerCommand = "--serve-echo";

// Sends back every message of every call, unparsed and uncopied, with the
// daemon's own channel settings. Returns only if it cannot listen.
int ServeEcho(const std::string& socket);

}  // namespace sm4d::bench

#endif  // BENCH_ECHO_SERVER_H_
