// Between gRPC's calls and the services'.

#ifndef SERVER_RPC_CALLS_H_
#define SERVER_RPC_CALLS_H_

#include <grpcpp/grpcpp.h>

#include <chrono>
#include <utility>

#include "server/service/call.h"

namespace sm4d {

// Abseil's codes are gRPC's.
inline grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), MessageOf(status)};
}

inline Call CallOf(grpc::CallbackServerContext* context, Priority priority) {
  Call call = {.caller = Administrator(),
               .urgency = {.priority = priority, .cancelled = [context] {
                             return context->IsCancelled();
                           }}};
  // Far enough to mean none, and near enough not to overflow the clock.
  constexpr std::chrono::years kNever(10);
  const auto left = context->deadline() - std::chrono::system_clock::now();
  if (left < kNever) call.urgency.deadline = Clock::now() + left;
  return call;
}

// A Reply that ends the call, after `fill` has put a good result into the
// response. `fill` returns the call's status.
template <typename T>
Reply<T> Finishing(grpc::ServerUnaryReactor* reactor, auto fill) {
  return [reactor, fill](absl::StatusOr<T> result) {
    reactor->Finish(
        ToGrpc(result.ok() ? fill(*std::move(result)) : result.status()));
  };
}

inline grpc::ServerUnaryReactor* FinishNow(grpc::CallbackServerContext* context,
                                           const absl::Status& status) {
  grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
  reactor->Finish(ToGrpc(status));
  return reactor;
}

}  // namespace sm4d

#endif  // SERVER_RPC_CALLS_H_
