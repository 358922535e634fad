// sm4ctl raw.

#include <absl/strings/ascii.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <memory>

#include "client/cli/command.h"
#include "client/cli/transfer.h"

namespace sm4d::cli {
namespace {

struct RawFlags {
  std::string key;
  uint32_t version = 0;
  std::string iv;
  std::string aad;
  uint64_t offset = 0;
  v1::Padding padding = v1::PADDING_UNSPECIFIED;
  Transfer transfer;
};

absl::Status Run(const Client& client, const RawFlags& options) {
  const RawCipherSpec cipher = {.key = options.key,
                                .version = options.version,
                                .iv = options.iv,
                                .aad = options.aad,
                                .offset = options.offset};
  const RawOptions padding = {.padding = options.padding};
  return options.transfer.Run([&](Source& source, Sink& sink) {
    return options.transfer.encrypts
               ? client.EncryptRaw(cipher, source, sink, padding)
               : client.DecryptRaw(cipher, source, sink, padding);
  });
}

// An error does not repeat the value, which may be a key in the wrong place.
void AddHex(CLI::App& command, const std::string& name, std::string& bytes,
            const std::string& help) {
  const auto parse = [name, &bytes](const std::string& hex) {
    const auto stray = std::ranges::find_if_not(hex, absl::ascii_isxdigit);
    if (stray != hex.end()) {
      throw CLI::ValidationError(
          name, fmt::format("character {} is not a hex digit; give only hex "
                            "digits, two for each byte",
                            stray - hex.begin() + 1));
    }
    if (hex.size() % 2 != 0) {
      throw CLI::ValidationError(
          name, fmt::format("it has {} hex digits; give two for each byte",
                            hex.size()));
    }
    bytes.resize(hex.size() / 2);
    for (size_t i = 0; i < bytes.size(); ++i) {
      std::from_chars(&hex[2 * i], &hex[2 * i + 2], AsMutableBytes(bytes)[i],
                      16);
    }
  };
  command.add_option_function<std::string>(name, parse, help)->type_name("HEX");
}

// CLI11 would read 010 as octal, and an empty value as zero.
template <typename Number>
void AddDecimal(CLI::App& command, const std::string& name, Number& number,
                Number least, const std::string& help) {
  const auto parse = [name, &number, least](const std::string& text) {
    const char* const end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, number);
    if (error != std::errc() || stop != end || number < least) {
      throw CLI::ValidationError(
          name, fmt::format("give a decimal number from {} to {}", least,
                            std::numeric_limits<Number>::max()));
    }
  };
  command.add_option_function<std::string>(name, parse, help)->type_name("N");
}

void AddPadding(CLI::App& command, v1::Padding& padding) {
  const auto choose = [&padding](const std::string& name) {
    padding = name == "none" ? v1::PADDING_NONE : v1::PADDING_PKCS7;
  };
  command
      .add_option_function<std::string>("--padding", choose,
                                        "For cbc and ecb [pkcs7]")
      ->type_name("P")
      ->transform(CLI::IsMember({"pkcs7", "none"}, CLI::ignore_case));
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
         encrypts ? "The IV or XTS tweak; for ctr and gcm, never reuse one"
                  : "The IV or XTS tweak");
  AddHex(command, "--aad", options->aad, "For gcm: the associated data");
  AddPadding(command, options->padding);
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
  // Here it would mean the program's version, and succeed with no work done.
  const auto misplaced = [](const std::string& /*version*/) {
    throw CLI::ValidationError("--version", "give it after encrypt or decrypt");
  };
  raw.add_option_function<std::string>("--version", misplaced)->group("");
  AddRawCommand(*raw.add_subcommand("encrypt", "Encrypt with CTR, GCM or XTS"),
                /*encrypts=*/true, actions);
  AddRawCommand(
      *raw.add_subcommand("decrypt", "Decrypt CTR, GCM, XTS, CBC or ECB"),
      /*encrypts=*/false, actions);
}

}  // namespace sm4d::cli
