// sm4ctl encrypt and sm4ctl decrypt.

#include <memory>
#include <optional>
#include <utility>

#include "client/cli/backup_files.h"
#include "client/cli/byte_counts.h"
#include "client/cli/command.h"
#include "client/cli/transfer.h"
#include "client/cpp/object_reader.h"
#include "common/program/program.h"

namespace sm4d::cli {
namespace {

struct CryptFlags {
  std::string key;
  std::string context;
  std::optional<ByteRange> range;
  // Both or neither.
  std::string backup;
  std::string root_key;
  Transfer transfer;
};

ByteRange ParseRange(std::string_view text) {
  const size_t colon = text.find(':');
  if (colon != std::string_view::npos) {
    const std::string_view rest = text.substr(colon + 1);
    const auto offset = ParseByteCount(text.substr(0, colon));
    const auto length =
        rest.empty() ? ByteRange().length : ParseByteCount(rest);
    if (offset && length) return {*offset, *length};
  }
  throw CLI::ValidationError("--range",
                             "give OFFSET:LENGTH in bytes, such as 1000:4096 "
                             "or 2G:1M, or OFFSET: for all the rest");
}

absl::Status DecryptPart(const KeyHolder& keys, const CryptFlags& options,
                         const File& input, Sink& sink) {
  if (!BytesLeftIn(input)) {
    FileSource pipe(input);
    return DecryptRange(keys, options.context, pipe, *options.range, sink);
  }
  SM4D_ASSIGN_OR_RETURN(StoredObject object, StoredObject::InFile(input));
  SM4D_ASSIGN_OR_RETURN(
      const ObjectReader reader,
      ObjectReader::Open(keys, std::move(object), options.context));
  return reader.Read(*options.range, sink);
}

absl::Status DecryptInRange(const KeyHolder& keys, const CryptFlags& options) {
  return options.transfer.RunOnPart([&](const File& input, Sink& sink) {
    return DecryptPart(keys, options, input, sink);
  });
}

absl::Status CheckFilesOfRecovery(const CryptFlags& options) {
  const Transfer& transfer = options.transfer;
  const std::array inputs = {
      options.backup, options.root_key,
      transfer.input_path.value_or(std::string(kStandardStream))};
  if (std::ranges::count(inputs, kStandardStream) > 1) {
    return Error(Code::kInvalidArgument,
                 "only one of the backup, the root key and the object can come "
                 "from standard input");
  }
  const std::string& out = transfer.output_path;
  for (const std::string& kept : {options.backup, options.root_key}) {
    std::error_code absent;
    if (std::filesystem::equivalent(
            out == kStandardStream ? "/dev/stdout" : out,
            kept == kStandardStream ? "/dev/stdin" : kept, absent)) {
      return Error(Code::kAlreadyExists,
                   "the output is the backup or its root key, so it was left "
                   "alone; choose another");
    }
  }
  return absl::OkStatus();
}

absl::Status Recover(const CryptFlags& options) {
  SM4D_RETURN_IF_ERROR(CheckFilesOfRecovery(options));
  SM4D_ASSIGN_OR_RETURN(const BackupFile backup, ReadBackup(options.backup));
  SM4D_ASSIGN_OR_RETURN(const BackupKeys opened, backup.Open(options.root_key));
  const KeyHolder keys(opened);
  if (options.range) return DecryptInRange(keys, options);
  return options.transfer.Run([&](Source& source, Sink& sink) {
    return DecryptRange(keys, options.context, source, {}, sink);
  });
}

absl::Status Crypt(const Client& client, const CryptFlags& options) {
  if (options.range) return DecryptInRange(KeyHolder(client), options);
  return options.transfer.Run([&](Source& source, Sink& sink) {
    return options.transfer.encrypts
               ? client.EncryptObject(options.key, options.context, source,
                                      sink)
               : client.DecryptObject(options.context, source, sink);
  });
}

void AddCommand(CLI::App& command, bool encrypts, ClientOptions& client_options,
                Actions& actions) {
  auto options = std::make_shared<CryptFlags>();
  options->transfer.encrypts = encrypts;
  if (encrypts) {
    command.add_option("--key", options->key, "The key to encrypt with")
        ->type_name("NAME")
        ->required();
  } else {
    command
        .add_option_function<std::string>(
            "--range",
            [options](const std::string& text) {
              options->range = ParseRange(text);
            },
            "Only these bytes of the plaintext")
        ->type_name("OFFSET:LENGTH");
    const auto add_file = [&](const char* flag, std::string& path,
                              const char* help) {
      return command.add_option(flag, path, help)
          ->type_name("FILE")
          ->check(NotEmpty());
    };
    CLI::Option* backup =
        add_file("--backup", options->backup,
                 "Take the keys from this backup, and call no daemon");
    backup->needs(
        add_file("--root-key", options->root_key, "The backup's root key")
            ->needs(backup));
    backup->each([options, &actions, &command](const std::string&) {
      actions[&command] = [options](const Printer&) {
        return Recover(*options);
      };
    });
  }
  command.add_option("--context", options->context,
                     encrypts ? "Text that decrypting will need again"
                              : "The text given when encrypting");
  command
      .add_option_function<std::string>(
          "--cipher-in",
          [&client_options](const std::string& name) {
            client_options.cipher_in = CipherInNamed(name);
          },
          "Where the cipher runs [$SM4D_CIPHER_IN, or auto]")
      ->type_name("PLACE")
      ->check(CLI::IsMember({"auto", "client", "daemon"}));
  options->transfer.AddOptionsTo(command);
  actions[&command] = [options](const Client& client, const Printer&) {
    return Crypt(client, *options);
  };
}

}  // namespace

void AddCryptCommands(CLI::App& app, ClientOptions& client_options,
                      Actions& actions) {
  AddCommand(*app.add_subcommand("encrypt", "Encrypt a file or a pipe"),
             /*encrypts=*/true, client_options, actions);
  AddCommand(*app.add_subcommand("decrypt", "Decrypt what `encrypt` made"),
             /*encrypts=*/false, client_options, actions);
}

}  // namespace sm4d::cli
