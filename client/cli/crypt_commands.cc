// sm4ctl encrypt and sm4ctl decrypt.

#include <unistd.h>

#include <memory>

#include "client/cli/command.h"
#include "client/cli/files.h"
#include "client/cli/progress.h"

namespace sm4d::cli {
namespace {

struct Options {
  bool encrypts = false;
  std::string key;
  std::string context;
  std::optional<std::string> input;
  std::string output{kStandardStream};
};

bool IsTerminal(const File& file) { return isatty(file.descriptor()) != 0; }

absl::Status Stream(const Client& client, const Options& options,
                    const File& input, FileSource& file_source,
                    const File& output) {
  ProgressSource watched(file_source, BytesLeftIn(input));
  // A bar would get in the way of text typed or shown on the terminal.
  const bool show =
      CanShowProgress() && !IsTerminal(input) && !IsTerminal(output);
  Source& source = show ? static_cast<Source&>(watched) : file_source;
  FileSink sink(output);
  return options.encrypts
             ? client.EncryptObject(options.key, options.context, source, sink)
             : client.DecryptObject(options.context, source, sink);
}

absl::Status Crypt(const Client& client, const Options& options) {
  SM4D_ASSIGN_OR_RETURN(
      const File input,
      OpenInput(options.input.value_or(std::string(kStandardStream))));
  SM4D_ASSIGN_OR_RETURN(
      const std::unique_ptr<Output> output,
      Output::Open(options.output, options.encrypts ? 0666 : 0600, input));
  if (options.encrypts && IsTerminal(output->file())) {
    return Error(Code::kInvalidArgument,
                 "the output is a terminal, where an object would be lost; use "
                 "-o or a pipe");
  }
  FileSource source(input);
  SM4D_RETURN_IF_ERROR(Stream(client, options, input, source, output->file()));
  // A forgotten IN, or a producer that failed, must not wipe out a file.
  if (!options.input && source.bytes_read() == 0 && output->replaces_data()) {
    return Error(Code::kFailedPrecondition,
                 "standard input was empty, so {} was not replaced; name the "
                 "input, or give - if empty is meant",
                 Quoted(options.output));
  }
  return output->Commit();
}

void AddCommand(CLI::App& command, bool encrypts, Actions& actions) {
  auto options = std::make_shared<Options>();
  options->encrypts = encrypts;
  if (encrypts) {
    command.add_option("--key", options->key, "The key to encrypt with")
        ->type_name("NAME")
        ->required();
  }
  command.add_option("--context", options->context,
                     encrypts ? "Text that decrypting will need again"
                              : "The text given when encrypting");
  command
      .add_option("-o,--output", options->output,
                  "Appears whole or not at all [standard output]")
      ->type_name("OUT");
  command
      .add_option_function<std::string>(
          "IN", [options](const std::string& path) { options->input = path; },
          "[standard input]")
      ->type_name("");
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
