// sm4d: the daemon.

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <csignal>
#include <future>
#include <map>

#include "common/channel_settings.h"
#include "common/program.h"
#include "common/signals.h"
#include "common/state_paths.h"
#include "server/daemon.h"
#include "server/rpc/rpc_server.h"

namespace sm4d {
namespace {

struct Flags {
  std::string config;
  std::string telemetry_tcp, telemetry_udp, telemetry_mqtt;
  std::string state;
  std::string root_key;
  std::string cpu_backend;
  std::string gpu = "auto";
  std::string gpu_kernel = "bitsliced";
  int gpu_timeout = GpuOptions().hang_timeout.count();
  std::string route = "fastest";
  bool list_backends = false;
};

std::vector<std::string> BackendNames(bool usable_only) {
  std::vector<std::string> names;
  for (const sm4::Backend& backend : sm4::AllBackends()) {
    if (!usable_only || sm4::IsSupported(backend)) {
      names.emplace_back(backend.name);
    }
  }
  return names;
}

absl::StatusOr<DaemonOptions> OptionsFrom(const Flags& flags) {
  DaemonOptions options = {.state = flags.state};
  if (!flags.config.empty()) {
    SM4D_ASSIGN_OR_RETURN(Settings settings, Settings::Load(flags.config));
    ReadKeyringSettings(settings, options.keyring);
    ReadTelemetrySettings(settings, options.telemetry);
    SM4D_RETURN_IF_ERROR(settings.Finish());
  }
  if (!flags.root_key.empty()) options.keyring.root_key = flags.root_key;
  if (!flags.telemetry_tcp.empty()) options.telemetry.tcp = flags.telemetry_tcp;
  if (!flags.telemetry_udp.empty()) options.telemetry.udp = flags.telemetry_udp;
  if (!flags.telemetry_mqtt.empty())
    options.telemetry.mqtt = flags.telemetry_mqtt;
  if (flags.state.empty()) {
    SM4D_ASSIGN_OR_RETURN(options.state, DefaultStateFolder());
  }
  SM4D_RETURN_IF_ERROR(CheckSocketPath(SocketIn(options.state)));
  if (!flags.cpu_backend.empty()) {
    options.backend = sm4::FindBackend(flags.cpu_backend);
  }
  if (!sm4::IsSupported(*options.backend)) {
    return Error(Code::kFailedPrecondition,
                 "this CPU cannot run the {} backend; --list-backends shows "
                 "those that it can",
                 flags.cpu_backend);
  }
  options.routing.prefer_gpu = flags.route == "gpu";
  return options;
}

std::map<std::string, sm4::gpu::KernelChoice> KernelsByName() {
  std::map<std::string, sm4::gpu::KernelChoice> kernels;
  for (const auto kernel : sm4::gpu::kAllKernels) {
    kernels.emplace(NameOf(kernel), kernel);
  }
  return kernels;
}

absl::StatusOr<Gpus> GpusFrom(const Flags& flags, const sm4::Backend& backend,
                              const sigset_t& stop) {
  if (flags.gpu == "off") return Gpus();
  const sm4::gpu::KernelChoice kernel = KernelsByName().at(flags.gpu_kernel);
  // This may be slow, and has nothing to clean up, so a signal may end it. The
  // threads that it starts must still have those blocked.
  auto opening = std::async(
      std::launch::async, OpenGpus,
      GpuOptions{kernel, &backend, std::chrono::seconds(flags.gpu_timeout)});
  pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);
  Gpus gpus = opening.get();
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  if (gpus.why_none.empty() && kernel != sm4::gpu::KernelChoice::kBitsliced) {
    spdlog::warn(
        "the {} kernel is not constant-time; use it only on GPUs that nobody "
        "else shares",
        flags.gpu_kernel);
  }
  if (gpus.why_none.empty() || flags.gpu != "require") return gpus;
  return Error(
      Code::kFailedPrecondition,
      "a GPU is required, but {}; with --gpu auto, sm4d would run on the CPU",
      gpus.why_none);
}

void LogGpus(const DaemonStatus& status) {
  if (!status.why_no_gpu.empty()) {
    spdlog::info("running on the CPU alone: {}", status.why_no_gpu);
  }
  for (const EngineStatus& engine : std::span(status.engines).subspan(1)) {
    if (!engine.health.ok()) continue;
    spdlog::info(
        "{} ({}) matches the CPU, and seals {:.3g} GB/s to the CPU's {:.3g}",
        engine.info.name, engine.info.description, engine.costs.gcm_rate / 1e9,
        status.engines[0].costs.gcm_rate / 1e9);
  }
}

absl::Status Serve(const Flags& flags) {
  const sigset_t stop = BlockStopSignals();
  // The keys, and the socket that gives power over them, are the owner's alone.
  umask(077);

  SM4D_ASSIGN_OR_RETURN(const DaemonOptions options, OptionsFrom(flags));
  SM4D_ASSIGN_OR_RETURN(Gpus gpus, GpusFrom(flags, *options.backend, stop));
  SM4D_ASSIGN_OR_RETURN(const auto daemon,
                        Daemon::Start(options, std::move(gpus)));
  const std::filesystem::path socket = SocketIn(options.state);
  SM4D_ASSIGN_OR_RETURN(const auto server, RpcServer::Start(*daemon, socket));
  LogGpus(daemon->Status());
  spdlog::info("sm4d {} serves on {}, with the {} backend on {} threads",
               SM4D_VERSION, Quoted(socket.native()), options.backend->name,
               options.compute_threads);

  int signal = 0;
  sigwait(&stop, &signal);
  spdlog::info(
      "stopping; {} open streams get up to 10 seconds, unless the signal comes "
      "again",
      daemon->objects().open_streams());
  pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);
  daemon->telemetry().StopListening();
  return absl::OkStatus();
}

int Main(int argc, char** argv) {
  CLI::App app("Keeps SM4 keys, and encrypts with them for its callers.",
               "sm4d");
  Flags flags;
  app.add_option("--state", flags.state,
                 "Folder for the keys and the socket [$XDG_STATE_HOME/sm4d]")
      ->type_name("DIR")
      ->check(NotEmpty());
  app.add_option(
         "--root-key", flags.root_key,
         "Existing file of 32 hex digits [root.key in the state folder, "
         "made on the first start]")
      ->type_name("FILE")
      ->check(NotEmpty());
  app.add_option("--cpu-backend", flags.cpu_backend, "[the fastest]")
      ->type_name("NAME")
      ->check(CLI::IsMember(BackendNames(/*usable_only=*/false)));
  app.add_option("--gpu", flags.gpu, "Whether to use a GPU [auto]")
      ->type_name("WHEN")
      ->check(CLI::IsMember({"auto", "off", "require"}));
  app.add_option("--gpu-kernel", flags.gpu_kernel,
                 "Only bitsliced is constant-time [bitsliced]")
      ->type_name("NAME")
      ->check(CLI::IsMember(KernelsByName()));
  app.add_option("--gpu-timeout", flags.gpu_timeout,
                 "Retire a GPU that takes longer over one load [5]")
      ->type_name("SECONDS")
      ->check(CLI::Range(1, 3600));
  app.add_option("--route", flags.route,
                 "Send bulk work where it finishes first, or to a GPU whenever "
                 "one has room [fastest]")
      ->type_name("WHERE")
      ->check(CLI::IsMember({"fastest", "gpu"}));
  app.add_option("--config", flags.config);
  app.add_option("--telemetry-tcp", flags.telemetry_tcp);
  app.add_option("--telemetry-udp", flags.telemetry_udp);
  app.add_option("--telemetry-mqtt", flags.telemetry_mqtt);
  app.add_flag("--list-backends", flags.list_backends,
               "Print the usable CPU backends, fastest first");
  if (const auto exit_status = ParseCommandLine(app, argc, argv)) {
    return *exit_status;
  }

  if (flags.list_backends) {
    for (const std::string& name : BackendNames(/*usable_only=*/true)) {
      fmt::print("{}\n", name);
    }
    return 0;
  }
  TuneProcessForGrpc();
  spdlog::set_default_logger(spdlog::stderr_color_mt("sm4d"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%e%z %^%l%$ %v");
  const absl::Status status = Serve(flags);
  return status.ok() ? 0 : Complain("sm4d", MessageOf(status));
}

}  // namespace
}  // namespace sm4d

int main(int argc, char** argv) {
  return sm4d::RunProgram("sm4d", sm4d::Main, argc, argv);
}
