#include "client/cli/command.h"

namespace sm4d::cli {

void AddTelemetryCommands(CLI::App& /*app*/, Actions& /*actions*/) {}

}  // namespace sm4d::cli
