// Unary calls in numbers, at the least cost to the client.

#ifndef BENCH_TRAFFIC_H_
#define BENCH_TRAFFIC_H_

#include <grpcpp/generic/generic_stub.h>

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "bench/testbed.h"

namespace sm4d::bench {

using Seconds = std::chrono::duration<double>;

// For connections with a token that may use every key.
ClientOptions WithToken(const Testbed& bed);

// One call, to be made again and again.
struct Errand {
  Errand(const ClientOptions& to, std::string method,
         const google::protobuf::MessageLite& request);

  std::shared_ptr<Connection> connection;
  std::shared_ptr<grpc::GenericStub> stub;
  std::string method;
  grpc::ByteBuffer request;
  // If not empty, each good reply must be this.
  std::string expected;
};

struct Tally {
  double seconds = 0;
  size_t good = 0;
  size_t wrong = 0;
  size_t refused = 0;
  size_t late = 0;
  // With any other status.
  size_t failed = 0;
  std::vector<double> refusal_seconds;
  std::string last_error;

  // Throws unless all were good.
  double GoodRate() const;
};

// Both take the errands in turn. The first keeps `calls` in progress; the
// second starts calls at a rate whatever becomes of them, and gives each five
// seconds.
Tally KeepBusy(const std::vector<Errand>& errands, size_t calls, Seconds time);
Tally Offer(const std::vector<Errand>& errands, double calls_a_second,
            Seconds time);

}  // namespace sm4d::bench

#endif  // BENCH_TRAFFIC_H_
