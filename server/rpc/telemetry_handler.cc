#include "server/rpc/calls.h"
#include "server/rpc/handlers.h"

namespace sm4d {

void AddTelemetryHandlers(Daemon& /*daemon*/, Handlers& /*handlers*/) {}

}  // namespace sm4d
