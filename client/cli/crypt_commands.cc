// sm4ctl encrypt and sm4ctl decrypt.

#include <memory>

#include "client/cli/command.h"
#include "client/cli/transfer.h"

namespace sm4d::cli {
namespace {

struct Options {
  std::string key;
  std::string context;
  Transfer transfer;
};

absl::Status Crypt(const Client& client, const Options& options) {
  return options.transfer.Run([&](Source& source, Sink& sink) {
    return options.transfer.encrypts
               ? client.EncryptObject(options.key, options.context, source,
                                      sink)
               : client.DecryptObject(options.context, source, sink);
  });
}

void AddCommand(CLI::App& command, bool encrypts, Actions& actions) {
  auto options = std::make_shared<Options>();
  options->transfer.encrypts = encrypts;
  if (encrypts) {
    command.add_option("--key", options->key, "The key to encrypt with")
        ->type_name("NAME")
        ->required();
  }
  command.add_option("--context", options->context,
                     encrypts ? "Text that decrypting will need again"
                              : "The text given when encrypting");
  options->transfer.AddOptionsTo(command);
  actions[&command] = [options](const Client& client, const Printer&) {
    return Crypt(client, *options);
  };
}

}  // namespace

void AddCryptCommands(CLI::App& app, Actions& actions) {
  AddCommand(*app.add_subcommand("encrypt", "Encrypt a file or a pipe"),
             /*encrypts=*/true, actions);
  AddCommand(*app.add_subcommand("decrypt", "Decrypt what `encrypt` made"),
             /*encrypts=*/false, actions);
}

}  // namespace sm4d::cli
