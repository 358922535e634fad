// sm4ctl key.

#include <memory>

#include "client/cli/command.h"
#include "client/cli/files.h"
#include "common/key_file.h"

namespace sm4d::cli {
namespace {

struct KeyFileFlag {
  const char* name;
  KeyEncoding encoding;
  const char* help;
};

constexpr KeyFileFlag kKeyFileFlags[] = {
    {"--hex-file", KeyEncoding::kHex, "Hex digits, two for each byte"},
    {"--base64-file", KeyEncoding::kBase64, "Base64"},
    {"--text-file", KeyEncoding::kText, "Text whose characters are the key"},
    {"--binary-file", KeyEncoding::kBinary, "The raw bytes"}};

struct Options {
  std::string name;
  std::string purpose_name = "aead";
  const KeyFileFlag* flag = nullptr;
  std::string file;
  bool new_version = false;

  Purpose purpose() const {
    return PurposeNamed(purpose_name).value_or(Purpose::kAead);
  }
};

std::string PurposeText(const v1::Key& key) {
  const std::optional<Purpose> purpose = PurposeNumbered(key.purpose());
  return std::string(purpose ? NameOf(*purpose) : "unknown");
}

std::string IdText(const v1::KeyVersion& version) {
  return Hex(AsBytes(version.key_id()));
}

const v1::KeyVersion& Newest(const v1::Key& key) {
  return key.versions().empty() ? v1::KeyVersion::default_instance()
                                : *key.versions().rbegin();
}

Json SummaryJson(const v1::Key& key) {
  return {{"name", key.name()},
          {"purpose", PurposeText(key)},
          {"version", Newest(key).version()},
          {"key_id", IdText(Newest(key))}};
}

Json FullJson(const v1::Key& key) {
  Json json = SummaryJson(key);
  for (const v1::KeyVersion& version : key.versions()) {
    json["versions"].push_back(
        {{"version", version.version()},
         {"key_id", IdText(version)},
         {"created", TimeText(version.create_time().seconds())},
         {"imported", version.imported()}});
  }
  return json;
}

absl::Status Announce(const Printer& printer, std::string_view verb,
                      const absl::StatusOr<v1::Key>& key) {
  SM4D_RETURN_IF_ERROR(key.status());
  return printer.Print(
      FullJson(*key),
      fmt::format("{} key {} ({}): version {}, id {}\n", verb, key->name(),
                  PurposeText(*key), Newest(*key).version(),
                  IdText(Newest(*key))));
}

// What the user may have meant by a file that is no key under `given`.
std::string Hint(Bytes contents, const KeyFileFlag& given, size_t size) {
  if (size == 32 && DecodeKey(contents, given.encoding, 16).ok()) {
    return "; an XTS key is two 16-byte keys, one after the other";
  }
  const bool is_line = !contents.empty() && contents.back() == '\n';
  for (const KeyFileFlag& flag : kKeyFileFlags) {
    if (flag.encoding == KeyEncoding::kBinary && is_line) continue;
    if (DecodeKey(contents, flag.encoding, size).ok()) {
      return fmt::format("; try {}", flag.name);
    }
  }
  return "";
}

absl::StatusOr<SecretBytes> ReadKey(const Options& options) {
  absl::StatusOr<File> file = OpenInput(options.file);
  if (absl::IsNotFound(file.status())) {
    // The name is left out, in case the user gave the key in its place.
    return Error(Code::kNotFound,
                 "the file given to {} does not exist; it takes a file's name, "
                 "or - for standard input, and never the key itself",
                 options.flag->name);
  }
  SM4D_RETURN_IF_ERROR(file.status());
  SM4D_ASSIGN_OR_RETURN(const SecretBytes contents, ReadKeyFile(*file));
  const size_t size = KeyBytesFor(options.purpose());
  absl::StatusOr<SecretBytes> key =
      DecodeKey(contents, options.flag->encoding, size);
  if (key.ok()) return key;
  return Error(Code::kInvalidArgument, "{} is no key as a {}: {}{}",
               Quoted(file->name()), options.flag->name,
               MessageOf(key.status()), Hint(contents, *options.flag, size));
}

absl::Status Create(const Client& client, const Printer& printer,
                    const Options& options) {
  return Announce(printer, "created",
                  client.CreateKey(options.name, options.purpose()));
}

absl::Status Import(const Client& client, const Printer& printer,
                    const Options& options) {
  SM4D_ASSIGN_OR_RETURN(const SecretBytes key, ReadKey(options));
  return Announce(printer, "imported",
                  client.ImportKey(options.name, options.purpose(), key,
                                   options.new_version));
}

absl::Status Rotate(const Client& client, const Printer& printer,
                    const Options& options) {
  return Announce(printer, "rotated", client.RotateKey(options.name));
}

absl::Status List(const Client& client, const Printer& printer,
                  const Options& /*options*/) {
  SM4D_ASSIGN_OR_RETURN(const std::vector<v1::Key> keys, client.ListKeys());
  Json json = {{"keys", Json::array()}};
  Table table = {{"NAME", "PURPOSE", "VERSION", "KEY ID"}};
  for (const v1::Key& key : keys) {
    json["keys"].push_back(SummaryJson(key));
    table.push_back({key.name(), PurposeText(key),
                     std::to_string(Newest(key).version()),
                     IdText(Newest(key))});
  }
  return printer.Print(json, Aligned(table));
}

absl::Status Show(const Client& client, const Printer& printer,
                  const Options& options) {
  SM4D_ASSIGN_OR_RETURN(const v1::Key key, client.GetKey(options.name));
  Table versions = {{"VERSION", "KEY ID", "CREATED", "ORIGIN"}};
  for (const v1::KeyVersion& version : key.versions()) {
    versions.push_back({std::to_string(version.version()), IdText(version),
                        TimeText(version.create_time().seconds()),
                        version.imported() ? "imported" : "generated"});
  }
  return printer.Print(FullJson(key), Aligned({{"name", key.name()},
                                               {"purpose", PurposeText(key)}}) +
                                          "\n" + Aligned(versions));
}

CLI::Option* AddPurpose(CLI::App& command, Options& options) {
  const std::vector<std::string> names(kPurposeNames.begin(),
                                       kPurposeNames.end());
  return command
      .add_option("--purpose", options.purpose_name,
                  "What it is for, for life; aead is for `encrypt`")
      ->type_name("P")
      ->transform(CLI::IsMember(names, CLI::ignore_case));
}

void AddKeyFile(CLI::App& command, Options& options) {
  CLI::App& group =
      *command.add_option_group("Key file", "A file, or - for standard input");
  group.require_option(1);
  for (const KeyFileFlag& flag : kKeyFileFlags) {
    const auto choose = [&options, &flag](const std::string& file) {
      options.flag = &flag;
      options.file = file;
    };
    group.add_option_function<std::string>(flag.name, choose, flag.help)
        ->type_name("F");
  }
}

}  // namespace

void AddKeyCommands(CLI::App& app, Actions& actions) {
  CLI::App& keys =
      *app.add_subcommand("key", "Make, import, list and rotate keys");
  keys.require_subcommand(1);
  auto options = std::make_shared<Options>();
  const auto add = [&](const char* name, const char* help,
                       auto* run) -> CLI::App& {
    CLI::App& command = *keys.add_subcommand(name, help);
    if (run != List) {
      command.add_option("NAME", options->name)->type_name("")->required();
    }
    actions[&command] = [options, run](const Client& client,
                                       const Printer& printer) {
      return run(client, printer, *options);
    };
    return command;
  };

  AddPurpose(add("create", "Make a random key", Create), *options)
      ->capture_default_str();
  CLI::App& import = add("import", "Store a key from a file", Import);
  AddPurpose(import, *options)->required();
  AddKeyFile(import, *options);
  import.add_flag("--new-version", options->new_version,
                  "Add it to the existing key of this name");
  add("list", "List the keys", List);
  add("show", "Show a key's versions", Show);
  add("rotate", "Add a random version, which encrypts from now on", Rotate);
}

}  // namespace sm4d::cli
