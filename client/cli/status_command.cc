// sm4ctl status and health.

#include <map>

#include "client/cli/command.h"
#include "client/cpp/connection.h"
#include "grpc/health/v1/health.grpc.pb.h"

namespace sm4d::cli {
namespace {

void AddEngine(const v1::EngineStatus& engine, Json& list, Table& table) {
  const std::map<std::string, uint64_t> batches(engine.batches().begin(),
                                                engine.batches().end());
  Json json = {{"name", engine.name()},
               {"description", engine.description()},
               {"jobs", engine.jobs()},
               {"bytes", engine.bytes()},
               {"batches", batches}};
  table.push_back({"engine " + engine.name(), engine.description()});
  if (engine.retired().empty()) {
    json["latency_seconds"] = engine.latency_seconds();
    json["ctr_bytes_per_second"] = engine.ctr_bytes_per_second();
    json["gcm_bytes_per_second"] = engine.gcm_bytes_per_second();
    table.push_back(
        {"  expected", fmt::format("CTR {}/s, GCM {}/s, after {:.0f} us",
                                   SizeText(engine.ctr_bytes_per_second()),
                                   SizeText(engine.gcm_bytes_per_second()),
                                   engine.latency_seconds() * 1e6)});
  } else {
    json["retired"] = engine.retired();
    table.push_back({"  retired", engine.retired()});
  }
  table.push_back(
      {"  done", fmt::format("{} in {} jobs",
                             SizeText(static_cast<double>(engine.bytes())),
                             engine.jobs())});
  std::string reasons;
  for (const auto& [reason, count] : batches) {
    reasons +=
        fmt::format("{}{} {}", reasons.empty() ? "" : ", ", count, reason);
  }
  if (!reasons.empty()) table.push_back({"  batches", reasons});
  list.push_back(std::move(json));
}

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
               {"shared_batches", status.shared_batches()},
               {"engines", Json::array()}};
  Table table = {{"server", client.address()},
                 {"version", status.version()},
                 {"started", started},
                 {"cpu backend", status.cpu_backend()},
                 {"compute threads", std::to_string(status.compute_threads())},
                 {"keys", std::to_string(status.keys())},
                 {"open streams", std::to_string(status.open_streams())},
                 {"shared batches", std::to_string(status.shared_batches())}};
  for (const v1::EngineStatus& engine : status.engines()) {
    AddEngine(engine, json["engines"], table);
  }
  if (!status.why_no_gpu().empty()) {
    json["why_no_gpu"] = status.why_no_gpu();
    table.push_back({"no gpu", status.why_no_gpu()});
  }
  json["warnings"] = Json::array();
  for (const std::string& warning : status.warnings()) {
    json["warnings"].push_back(warning);
    table.push_back({"warning", warning});
  }
  return printer.Print(json, Aligned(table));
}

absl::Status ShowHealth(const Client& client, const Printer& printer) {
  namespace health = grpc::health::v1;
  SM4D_ASSIGN_OR_RETURN(const auto answer, client.connection()->Call(
                                               &health::Health::Stub::Check,
                                               health::HealthCheckRequest()));
  if (answer.status() != health::HealthCheckResponse::SERVING) {
    return Error(Code::kUnavailable,
                 "the daemon refuses calls for now; `sm4ctl status` says why");
  }
  return printer.Print({{"status", "SERVING"}}, "SERVING\n");
}

}  // namespace

void AddStatusCommand(CLI::App& app, Actions& actions) {
  actions[app.add_subcommand(
      "status", "Show the daemon's engines, and why work went to each")] =
      ShowStatus;
  actions[app.add_subcommand(
      "health", "Succeed only if the daemon takes calls; needs no token")] =
      ShowHealth;
}

}  // namespace sm4d::cli
