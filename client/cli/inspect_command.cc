// sm4ctl inspect.

#include <memory>

#include "client/cli/command.h"
#include "client/cli/files.h"
#include "client/cpp/disk_image.h"
#include "common/base/limits.h"

namespace sm4d::cli {
namespace {

absl::StatusOr<uint64_t> CountRest(const File& input) {
  if (const std::optional<uint64_t> left = BytesLeftIn(input)) return *left;
  std::vector<uint8_t> buffer(kMebibyte);
  for (uint64_t count = 0;; count += buffer.size()) {
    SM4D_ASSIGN_OR_RETURN(const size_t size, input.ReadFull(buffer));
    if (size < buffer.size()) return count + size;
  }
}

// Fills in the key's name and version if the daemon knows them, and returns
// what to tell a person.
std::string DescribeKey(const Client& client, const KeyId& id, Json& json) {
  const absl::StatusOr<v1::Key> key = client.GetKeyById(id);
  if (!key.ok()) {
    return absl::IsNotFound(key.status()) ? "not held by this daemon"
                                          : "unknown, as no daemon answered";
  }
  json["key"] = key->name();
  for (const v1::KeyVersion& version : key->versions()) {
    if (version.key_id() == AsText(id)) json["key_version"] = version.version();
  }
  return fmt::format("{}, version {} of {}", key->name(),
                     json["key_version"].dump(), key->versions_size());
}

absl::Status InspectDisk(const Client& client, const Printer& printer,
                         const HeaderCopies& copies) {
  const DiskHeader& header = copies[0].ok() ? *copies[0] : *copies[1];
  const DiskShape shape = header.shape();
  const bool agree = copies[0] == copies[1];
  Json json = {{"format", "disk"},
               {"format_version", header.version},
               {"key_id", Hex(header.key_id())},
               {"key", nullptr},
               {"key_version", nullptr},
               {"disk_id", Hex(header.disk_id)},
               {"mode", NameOf(shape.mode)},
               {"sector_bytes", shape.sector_bytes},
               {"disk_bytes", shape.disk_bytes},
               {"header_copies_agree", agree}};
  const std::string key = DescribeKey(client, header.key_id(), json);
  return printer.Print(
      json,
      Aligned(
          {{"format", fmt::format("disk, version {}", header.version)},
           {"key id", Hex(header.key_id())},
           {"key", key},
           {"disk id", Hex(header.disk_id)},
           {"mode", std::string(NameOf(shape.mode))},
           {"sector", fmt::format("{} bytes", shape.sector_bytes)},
           {"disk", fmt::format("{} bytes", shape.disk_bytes)},
           {"headers",
            agree ? "two equal copies"
                  : "the copies differ; `sm4ctl disk rewrap` restores them"}}));
}

absl::Status Inspect(const Client& client, const Printer& printer,
                     const std::string& path) {
  SM4D_ASSIGN_OR_RETURN(const File input, OpenInput(path));
  std::array<uint8_t, kObjectHeaderBytes> start = {};
  SM4D_ASSIGN_OR_RETURN(const size_t size, input.ReadFull(start));
  const auto parsed = ObjectHeader::Parse(Bytes(start).first(size));
  if (!parsed.ok()) {
    const HeaderCopies copies = ReadHeaderCopies(input);
    if (copies[0].ok() || copies[1].ok()) {
      return InspectDisk(client, printer, copies);
    }
    if (DiskHeader::HasMagic(start)) return copies[0].status();
    return parsed.status();
  }
  const ObjectHeader& header = *parsed;
  SM4D_ASSIGN_OR_RETURN(const uint64_t rest, CountRest(input));
  SM4D_ASSIGN_OR_RETURN(const uint64_t plaintext_bytes,
                        PlaintextBytesOfObject(size + rest));

  const uint64_t chunks = plaintext_bytes / kChunkBytes + 1;
  Json json = {{"format", "object"},
               {"format_version", header.prefix.back()},
               {"key_id", Hex(header.key_id())},
               {"key", nullptr},
               {"key_version", nullptr},
               {"plaintext_bytes", plaintext_bytes},
               {"object_bytes", size + rest},
               {"chunks", chunks}};
  const std::string key = DescribeKey(client, header.key_id(), json);
  return printer.Print(
      json, Aligned({{"format",
                      fmt::format("object, version {}", header.prefix.back())},
                     {"key id", Hex(header.key_id())},
                     {"key", key},
                     {"plaintext", fmt::format("{} bytes", plaintext_bytes)},
                     {"object", fmt::format("{} bytes", size + rest)},
                     {"chunks", std::to_string(chunks)}}));
}

}  // namespace

void AddInspectCommand(CLI::App& app, Actions& actions) {
  CLI::App& command = *app.add_subcommand(
      "inspect",
      "Show the key and size of an object or a disk, without checking it");
  auto path = std::make_shared<std::string>();
  command.add_option("IN", *path, "A file, or - for standard input")
      ->type_name("")
      ->required();
  actions[&command] = [path](const Client& client, const Printer& printer) {
    return Inspect(client, printer, *path);
  };
}

}  // namespace sm4d::cli
