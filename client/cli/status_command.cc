// sm4ctl status.

#include "client/cli/command.h"

namespace sm4d::cli {
namespace {

absl::Status ShowStatus(const Client& client, const Printer& printer) {
  SM4D_ASSIGN_OR_RETURN(const v1::GetStatusResponse status, client.GetStatus());
  const std::string started = TimeText(status.start_time().seconds());
  Json json = {{"server", client.address()},
               {"version", status.version()},
               {"started", started},
               {"cpu_backend", status.cpu_backend()},
               {"compute_threads", status.compute_threads()},
               {"keys", status.keys()},
               {"open_streams", status.open_streams()},
               {"engines", Json::array()}};
  Table table = {{"server", client.address()},
                 {"version", status.version()},
                 {"started", started},
                 {"cpu backend", status.cpu_backend()},
                 {"compute threads", std::to_string(status.compute_threads())},
                 {"keys", std::to_string(status.keys())},
                 {"open streams", std::to_string(status.open_streams())}};
  for (const v1::EngineStatus& engine : status.engines()) {
    json["engines"].push_back({{"name", engine.name()},
                               {"jobs", engine.jobs()},
                               {"bytes", engine.bytes()}});
    table.push_back({"engine " + engine.name(),
                     fmt::format("{} in {} jobs",
                                 SizeText(static_cast<double>(engine.bytes())),
                                 engine.jobs())});
  }
  return printer.Print(json, Aligned(table));
}

}  // namespace

void AddStatusCommand(CLI::App& app, Actions& actions) {
  actions[app.add_subcommand(
      "status", "Show the daemon's backend and its work")] = ShowStatus;
}

}  // namespace sm4d::cli
