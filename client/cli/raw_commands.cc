// sm4ctl raw.

#include <memory>

#include "client/cli/command.h"
#include "client/cli/text_source.h"
#include "client/cli/transfer.h"
#include "client/cli/typed_flags.h"
#include "common/format/ciphertext_text.h"

namespace sm4d::cli {
namespace {

struct RawFlags {
  std::string key;
  uint32_t version = 0;
  std::string iv;
  std::string aad;
  uint64_t offset = 0;
  RawOptions format;
  Transfer transfer;
};

absl::Status Run(const Client& client, const RawFlags& options) {
  const RawCipherSpec cipher = {.key = options.key,
                                .version = options.version,
                                .iv = options.iv,
                                .aad = options.aad,
                                .offset = options.offset};
  const bool is_text = IsText(static_cast<Encoding>(options.format.encoding));
  Transfer transfer = options.transfer;
  transfer.gives_text = is_text;
  return transfer.Run([&](Source& source, Sink& sink) -> absl::Status {
    if (transfer.encrypts) {
      SM4D_RETURN_IF_ERROR(
          client.EncryptRaw(cipher, source, sink, options.format));
      return is_text ? sink.Write(absl::Cord("\n")) : absl::OkStatus();
    }
    TextSource text(source);
    return client.DecryptRaw(cipher, is_text ? text : source, sink,
                             options.format);
  });
}

void AddRawCommand(CLI::App& command, bool encrypts, Actions& actions) {
  auto options = std::make_shared<RawFlags>();
  options->transfer.encrypts = encrypts;
  command.add_option("--key", options->key, "Its purpose picks the mode")
      ->type_name("NAME")
      ->required();
  AddDecimal<uint32_t>(command, "--version", options->version, 1,
                       "The key's version, once it has several");
  AddHex(command, "--iv", options->iv,
         encrypts ? "The IV or XTS tweak; never reuse an IV"
                  : "The IV or XTS tweak");
  AddHex(command, "--aad", options->aad,
         "For gcm and ccm: the associated data");
  AddRawFormat(command, options->format,
               encrypts ? "Put the IV in front; with no --iv, a random one"
                        : "IN starts with its IV");
  AddDecimal<uint64_t>(command, "--offset", options->offset, 0,
                       "For ctr: how many bytes of the message come before IN");
  options->transfer.AddOptionsTo(command);
  actions[&command] = [options](const Client& client, const Printer&) {
    return Run(client, *options);
  };
}

}  // namespace

void AddRawCommands(CLI::App& app, Actions& actions) {
  CLI::App& raw =
      *app.add_subcommand("raw", "Use a standard mode, as other SM4 tools do");
  raw.require_subcommand(1);
  RefuseVersionFlag(raw);
  AddRawCommand(*raw.add_subcommand("encrypt", "Encrypt in the key's mode"),
                /*encrypts=*/true, actions);
  AddRawCommand(*raw.add_subcommand("decrypt", "Decrypt in the key's mode"),
                /*encrypts=*/false, actions);
}

}  // namespace sm4d::cli
