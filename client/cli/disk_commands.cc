// sm4ctl disk.

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>

#include "client/cli/byte_counts.h"
#include "client/cli/command.h"
#include "client/cli/files.h"
#include "client/cli/interrupts.h"
#include "client/cli/progress.h"
#include "client/cli/protected_files.h"
#include "client/cpp/disk_maker.h"
#include "common/program/program.h"

namespace sm4d::cli {
namespace {

struct DiskFlags {
  std::string image;
  std::string input;
  std::string key;
  std::optional<uint64_t> size;
  uint32_t sector_bytes = DiskShape().sector_bytes;
  std::string mode{NameOf(DiskShape().mode)};
  bool overwrite = false;
  bool without_backup = false;
};

// Where a new disk goes: a new file, which appears whole or not at all, or else
// a file or device that is overwritten.
class Target {
 public:
  Target() = default;
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;

  ~Target() {
    const auto deferred = DeferInterrupts();
    SetInterruptCleanup(nullptr);
    new_file_.reset();
  }

  absl::Status Open(const DiskFlags& options) {
    SM4D_RETURN_IF_ERROR(CheckNotProtected(options.image));
    std::error_code unknown;
    if (!std::filesystem::exists(options.image, unknown)) {
      const auto deferred = DeferInterrupts();
      SM4D_ASSIGN_OR_RETURN(new_file_, AtomicFile::Create(options.image, 0600));
      SetInterruptCleanup([this] { new_file_->Discard(); });
      return absl::OkStatus();
    }
    if (!options.overwrite) {
      return Error(Code::kAlreadyExists,
                   "{} exists; name a new file, or add --overwrite to destroy "
                   "what it holds",
                   Quoted(options.image));
    }
    SM4D_ASSIGN_OR_RETURN(existing_,
                          OpenImage(options.image, ImageAccess::kWrite));
    return absl::OkStatus();
  }

  const File& file() const {
    return existing_ ? *existing_ : new_file_->file();
  }

  absl::Status Commit() {
    IgnoreInterrupts();
    return existing_ ? absl::OkStatus() : new_file_->PublishAsNew();
  }

 private:
  std::optional<File> existing_;
  std::unique_ptr<AtomicFile> new_file_;
};

absl::Status Print(const Printer& printer, std::string_view verb,
                   const std::string& image, const DiskHeader& header) {
  const DiskShape shape = header.shape();
  return printer.Print(
      {{"key_id", Hex(header.key_id())},
       {"disk_id", Hex(header.disk_id)},
       {"mode", NameOf(shape.mode)},
       {"sector_bytes", shape.sector_bytes},
       {"disk_bytes", shape.disk_bytes}},
      fmt::format("{} {}: {} bytes in sectors of {}, {}, under key id {}\n",
                  verb, Quoted(image), shape.disk_bytes, shape.sector_bytes,
                  NameOf(shape.mode), Hex(header.key_id())));
}

absl::StatusOr<DiskHeader> NewHeader(const StorageClient& storage,
                                     const DiskFlags& options, uint64_t size) {
  return storage.CreateDiskHeader(options.key,
                                  {.mode = *PurposeNamed(options.mode),
                                   .sector_bytes = options.sector_bytes,
                                   .disk_bytes = size});
}

absl::StatusOr<uint64_t> SizeToFill(const File& image, uint32_t sector_bytes) {
  SM4D_ASSIGN_OR_RETURN(const uint64_t room, ImageBytes(image));
  if (room < kDiskDataOffset + sector_bytes) {
    return Error(Code::kInvalidArgument,
                 "give the disk's size, as in --size 10G");
  }
  return (room - kDiskDataOffset) / sector_bytes * sector_bytes;
}

absl::Status CreateDisk(const Client& client, const Printer& printer,
                        const DiskFlags& options) {
  Target target;
  SM4D_RETURN_IF_ERROR(target.Open(options));
  SM4D_ASSIGN_OR_RETURN(const uint64_t size,
                        options.size
                            ? *options.size
                            : SizeToFill(target.file(), options.sector_bytes));
  const StorageClient storage(client);
  SM4D_ASSIGN_OR_RETURN(const DiskHeader header,
                        NewHeader(storage, options, size));
  StringSource nothing("");
  SM4D_RETURN_IF_ERROR(MakeDisk(storage, header, nothing, target.file()));
  SM4D_RETURN_IF_ERROR(target.Commit());
  return Print(printer, "Created", options.image, header);
}

absl::StatusOr<uint64_t> SizeToImport(const DiskFlags& options,
                                      std::optional<uint64_t> input_bytes) {
  if (!options.size && !input_bytes) {
    return Error(Code::kInvalidArgument,
                 "the input is a pipe, whose length is unknown; give the "
                 "disk's size with --size");
  }
  if (!options.size) return *input_bytes + -*input_bytes % options.sector_bytes;
  if (input_bytes > options.size) {
    return Error(Code::kInvalidArgument,
                 "the input has {} bytes, more than --size; leave that out",
                 *input_bytes);
  }
  return *options.size;
}

absl::Status CheckIsRawImage(Bytes start) {
  if (start.empty()) {
    return Error(
        Code::kInvalidArgument,
        "the input is empty; for a blank disk use `sm4ctl disk create`");
  }
  if (DiskHeader::HasMagic(start) || AsText(start).starts_with("QFI\xfb")) {
    return Error(
        Code::kInvalidArgument,
        "the input is not a plain, raw image; convert it with "
        "`qemu-img convert -O raw`, or copy an sm4d disk with nbdcopy");
  }
  return absl::OkStatus();
}

absl::Status Import(const Client& client, const Printer& printer,
                    const DiskFlags& options) {
  SM4D_ASSIGN_OR_RETURN(const File input, OpenInput(options.input));
  const std::optional<uint64_t> input_bytes = BytesLeftIn(input);
  SM4D_ASSIGN_OR_RETURN(const uint64_t size,
                        SizeToImport(options, input_bytes));
  Target target;
  SM4D_RETURN_IF_ERROR(target.Open(options));
  SM4D_ASSIGN_OR_RETURN(const struct stat from, input.Stat());
  SM4D_ASSIGN_OR_RETURN(const struct stat to, target.file().Stat());
  if (SameFile(from, to)) {
    return Error(Code::kInvalidArgument,
                 "{} cannot be encrypted in place; name another image",
                 Quoted(options.image));
  }
  const StorageClient storage(client);
  SM4D_ASSIGN_OR_RETURN(const DiskHeader header,
                        NewHeader(storage, options, size));
  {
    FileSource source(input);
    ProgressSource watched(source, input_bytes);
    SM4D_RETURN_IF_ERROR(
        MakeDisk(storage, header,
                 CanShowProgress() ? static_cast<Source&>(watched) : source,
                 target.file(), CheckIsRawImage));
  }
  SM4D_RETURN_IF_ERROR(target.Commit());
  return Print(printer, "Imported", options.image, header);
}

absl::Status Rewrap(const Client& client, const Printer& printer,
                    const DiskFlags& options) {
  SM4D_ASSIGN_OR_RETURN(const File image,
                        OpenImage(options.image, ImageAccess::kWrite));
  const StorageClient storage(client);
  // Rewrapping is itself the check, so no other grant is needed.
  std::optional<DiskHeader> renewed;
  const auto rewrap = [&](const DiskHeader& old) -> absl::Status {
    SM4D_ASSIGN_OR_RETURN(
        const DiskHeader header,
        storage.RewrapDiskHeader(old, options.key, options.without_backup));
    if (!renewed) renewed = header;
    return absl::OkStatus();
  };
  SM4D_ASSIGN_OR_RETURN(const ChosenHeader chosen, ChooseHeader(image, rewrap));
  IgnoreInterrupts();
  SM4D_RETURN_IF_ERROR(StoreHeader(image, chosen.header));
  SM4D_RETURN_IF_ERROR(StoreHeader(image, *renewed));
  return Print(printer, "Rewrapped", options.image, *renewed);
}

void AddImage(CLI::App& command, DiskFlags& options) {
  command.add_option("IMAGE", options.image, "A file or a block device")
      ->type_name("")
      ->required()
      ->check(NotEmpty());
}

void AddNewDiskOptions(CLI::App& command, DiskFlags& options,
                       const std::string& default_size) {
  AddImage(command, options);
  command
      .add_option("--key", options.key,
                  "The aead key that wraps the disk's own")
      ->type_name("NAME")
      ->required();
  const auto parse_size = [&options](const std::string& text) {
    options.size = ParseByteCount(text);
    if (!options.size) {
      throw CLI::ValidationError(
          "--size",
          "give bytes, or a whole number with K, M, G or T, such as 10G");
    }
  };
  command
      .add_option_function<std::string>("--size", parse_size,
                                        "Such as 10G [" + default_size + "]")
      ->type_name("SIZE");
  command.add_option("--sector-size", options.sector_bytes, "[4096]")
      ->type_name("BYTES")
      ->check(CLI::IsMember({512, 4096}));
  command.add_option("--mode", options.mode, "[xts-ieee]")
      ->type_name("MODE")
      ->check(CLI::IsMember({"xts-ieee", "xts-gb"}));
  command.add_flag("--overwrite", options.overwrite,
                   "Destroy what IMAGE holds, if it exists");
}

}  // namespace

void AddDiskCommands(CLI::App& app, Actions& actions) {
  CLI::App& disk =
      *app.add_subcommand("disk", "Make encrypted disks for the nbdkit plugin");
  disk.require_subcommand(1);
  auto options = std::make_shared<DiskFlags>();
  const auto add = [&](const std::string& name, const std::string& help,
                       auto run) -> CLI::App& {
    CLI::App* command = disk.add_subcommand(name, help);
    actions[command] = [options, run](const Client& client,
                                      const Printer& printer) {
      return run(client, printer, *options);
    };
    return *command;
  };

  AddNewDiskOptions(
      add("create", "Make a disk that reads as zeros", CreateDisk), *options,
      "all that an existing IMAGE has room for");

  CLI::App& importing =
      add("import", "Make a disk from a plain, raw image", Import);
  importing
      .add_option("IN", options->input,
                  "A file, a device, or - for standard input")
      ->type_name("")
      ->required();
  AddNewDiskOptions(importing, *options, "that of IN");

  CLI::App& rewrap =
      add("rewrap", "Wrap a disk's key under a key's newest version", Rewrap);
  AddImage(rewrap, *options);
  rewrap.add_option("--key", options->key, "[the key that wraps it now]")
      ->type_name("NAME")
      ->check(NotEmpty());
  rewrap.add_flag("--without-backup", options->without_backup,
                  "Go ahead even if the new version is in no backup");
}

}  // namespace sm4d::cli
