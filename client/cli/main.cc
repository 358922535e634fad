// sm4ctl: the command-line client.

#include "client/cli/command.h"
#include "client/cli/interrupts.h"
#include "common/channel_settings.h"
#include "common/program.h"

namespace sm4d::cli {
namespace {

int Main(int argc, char** argv) {
  CLI::App app("Encrypts, decrypts and manages keys through sm4d.", "sm4ctl");
  // Subcommands inherit this, so the two options may also follow them.
  app.fallthrough();
  std::string server;
  bool json = false;
  app.add_option("--server", server,
                 "unix:PATH [$SM4D_SERVER, or the default socket]")
      ->type_name("ADDR")
      ->check(NotEmpty());
  app.add_flag("--json", json, "Print results as JSON");

  Actions actions;
  AddStatusCommand(app, actions);
  AddKeyCommands(app, actions);
  AddCryptCommands(app, actions);
  AddInspectCommand(app, actions);
  AddRawCommands(app, actions);
  app.require_subcommand(1);
  if (const auto exit_status = ParseCommandLine(app, argc, argv)) {
    return *exit_status;
  }

  TuneProcessForGrpc();
  HandleInterrupts();
  const absl::StatusOr<Client> client = Client::Create(server);
  const absl::Status status =
      client.ok()
          ? actions.at(ChosenCommands(app).back())(*client, Printer(json))
          : client.status();
  IgnoreInterrupts();
  return status.ok() ? 0 : Complain("sm4ctl", MessageOf(status));
}

}  // namespace
}  // namespace sm4d::cli

int main(int argc, char** argv) {
  return sm4d::RunProgram("sm4ctl", sm4d::cli::Main, argc, argv);
}
