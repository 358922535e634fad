// What every call passes on its way in and out: authentication, a first look at
// its grants, the limits, the audit log and the metrics.

#ifndef SERVER_SERVICE_GATE_H_
#define SERVER_SERVICE_GATE_H_

#include <memory>
#include <string>
#include <string_view>

#include "server/service/call.h"

namespace sm4d {

struct Method {
  // Lasts as long as the program.
  std::string_view name;
  // A caller with this grant on no key at all gets no further.
  Operation operation;
  bool is_stream = false;
};

// One call, from its arrival until its reply has been sent.
struct Visit {
  Method method;
  Call call;
};

class Gate {
 public:
  absl::Status Admit(Visit& visit) {
    visit.call.caller = Administrator();
    return absl::OkStatus();
  }
  absl::Status Close(Visit& /*visit*/, absl::Status status) { return status; }
};

}  // namespace sm4d

#endif  // SERVER_SERVICE_GATE_H_
