// Every method of the API, with the grant that it needs. All front ends use
// this one table.

#ifndef SERVER_GATE_METHODS_H_
#define SERVER_GATE_METHODS_H_

#include <string_view>

#include "server/gate/caller.h"

namespace sm4d {

struct Method {
  // As the audit log and the metrics have it. It lasts as long as the program.
  std::string_view name;
  // A caller with this grant on nothing at all gets no further. The service
  // checks it on the keys and stores concerned.
  Operation operation;
  bool is_stream = false;
};

// Throws std::logic_error if there is none, so ask when the daemon starts.
const Method& MethodNamed(std::string_view name);

}  // namespace sm4d

#endif  // SERVER_GATE_METHODS_H_
