// sm4ctl backup and sm4ctl root-key.

#include <unistd.h>

#include <algorithm>
#include <memory>

#include "client/cli/command.h"
#include "client/cli/files.h"
#include "client/cpp/key_admin.h"
#include "common/base/limits.h"
#include "common/format/backup_layout.h"
#include "common/program/program.h"
#include "common/text/key_file.h"

namespace sm4d::cli {
namespace {

struct BackupFlags {
  std::string out;
  std::string in;
  std::vector<std::string> files;
  std::string root_key;
  bool confirm = false;
  bool dry_run = false;
};

struct BackupFile {
  std::string name;
  std::string bytes;
  int64_t created_microseconds = 0;
  KeyId root_key_id = {};
};

absl::Status About(const std::string& name, const absl::Status& status) {
  if (status.ok()) return status;
  return Error(status.code(), "{}: {}", Quoted(name), MessageOf(status));
}

// At most about `limit` bytes of it.
absl::StatusOr<BackupFile> ReadBackup(const std::string& path,
                                      size_t limit = SIZE_MAX) {
  SM4D_ASSIGN_OR_RETURN(const File file, OpenInput(path));
  BackupFile backup = {.name = file.name()};
  std::string part(std::min(limit, kMebibyte), '\0');
  for (size_t size = 1; size > 0 && backup.bytes.size() < limit;) {
    SM4D_ASSIGN_OR_RETURN(size, file.ReadFull(AsMutableBytes(part)));
    backup.bytes.append(part, 0, size);
    // Each time, so that a large file of another kind is refused at once.
    const auto layout = BackupLayout::Parse(AsBytes(backup.bytes));
    SM4D_RETURN_IF_ERROR(About(backup.name, layout.status()));
    backup.created_microseconds = layout->created_microseconds;
    backup.root_key_id = layout->root_key_id;
  }
  return backup;
}

Json SummaryJson(const v1::BackupSummary& summary) {
  return {{"created", TimeText(summary.create_time().seconds())},
          {"root_key_id", Hex(AsBytes(summary.root_key_id()))},
          {"keys", summary.keys()},
          {"versions", summary.versions()},
          {"sections", std::vector<std::string>(summary.sections().begin(),
                                                summary.sections().end())}};
}

std::string Counted(uint64_t keys, uint64_t versions) {
  return fmt::format("{} key{} and {} version{}", keys, keys == 1 ? "" : "s",
                     versions, versions == 1 ? "" : "s");
}

// A slip of the fingers could otherwise put a backup over the root key.
absl::Status CheckReplaceable(const std::string& path) {
  constexpr size_t kStart = kBackupHeaderBytes + kRecordOverhead;
  if (ReadBackup(path, kStart).ok()) return absl::OkStatus();
  return Error(Code::kAlreadyExists,
               "{} exists and is not a backup, so it was left alone; choose "
               "another name",
               Quoted(path));
}

absl::Status Create(const Client& client, const Printer& printer,
                    const BackupFlags& options) {
  const bool is_piped =
      options.out == kStandardStream || options.out == "/dev/stdout";
  if (is_piped && isatty(STDOUT_FILENO) != 0) {
    return Error(Code::kInvalidArgument,
                 "a backup is not text; give a file with -o, or pipe it");
  }
  SM4D_ASSIGN_OR_RETURN(const File no_input, OpenInput("/dev/null"));
  SM4D_ASSIGN_OR_RETURN(const auto out,
                        Output::Open(options.out, 0600, no_input));
  if (out->replaces_data()) SM4D_RETURN_IF_ERROR(CheckReplaceable(options.out));
  const auto store = [&out](Bytes backup) -> absl::Status {
    SM4D_RETURN_IF_ERROR(out->file().Write(backup));
    SM4D_RETURN_IF_ERROR(out->file().Sync());
    return out->Commit();
  };
  // What went into a pipe may yet be lost.
  SM4D_ASSIGN_OR_RETURN(const struct stat where, out->file().Stat());
  const bool is_stored = options.confirm || S_ISREG(where.st_mode);
  SM4D_ASSIGN_OR_RETURN(const v1::BackupSummary summary,
                        KeyAdmin(client).CreateBackup(store, is_stored));
  if (is_piped) return absl::OkStatus();
  return printer.Print(
      SummaryJson(summary),
      fmt::format(
          "backed up {}; to restore them takes the root key with id {}, "
          "which is not in the backup\n",
          Counted(summary.keys(), summary.versions()),
          Hex(AsBytes(summary.root_key_id()))));
}

absl::StatusOr<SecretBytes> ReadRootKeyFile(const std::string& path) {
  if (path.empty()) return SecretBytes();
  SM4D_ASSIGN_OR_RETURN(const File file, OpenInput(path));
  SM4D_ASSIGN_OR_RETURN(SecretBytes contents, ReadKeyFile(file));
  if (!contents.empty()) return contents;
  return Error(Code::kInvalidArgument,
               "the root key {} is empty; use another copy",
               Quoted(file.name()));
}

absl::Status Restore(const Client& client, const Printer& printer,
                     const BackupFlags& options) {
  SM4D_ASSIGN_OR_RETURN(const SecretBytes root_key_file,
                        ReadRootKeyFile(options.root_key));
  std::vector<BackupFile> backups;
  backups.reserve(options.files.size());
  for (const std::string& path : options.files) {
    SM4D_ASSIGN_OR_RETURN(backups.emplace_back(), ReadBackup(path));
  }
  // The newest knows what has been destroyed, and has the keys of the others.
  std::ranges::stable_sort(backups, std::greater(),
                           &BackupFile::created_microseconds);

  Json json = {{"dry_run", options.dry_run}, {"backups", Json::array()}};
  std::string text;
  absl::Status failure;
  for (const BackupFile& backup : backups) {
    const auto restored = KeyAdmin(client).RestoreBackup(
        AsBytes(backup.bytes), {root_key_file, options.dry_run});
    if (options.dry_run && &backup != &backups[0] &&
        absl::IsFailedPrecondition(restored.status())) {
      text += fmt::format(
          "{} was not checked: it opens only once a newer backup has really "
          "been restored, or with its own root key\n",
          Quoted(backup.name));
      json["unchecked"].push_back(backup.name);
      continue;
    }
    failure = About(backup.name, restored.status());
    if (!failure.ok()) break;
    const std::vector<std::string> notes(restored->notes().begin(),
                                         restored->notes().end());
    Json entry = SummaryJson(restored->summary());
    entry["added_keys"] = restored->added_keys();
    entry["added_versions"] = restored->added_versions();
    entry["notes"] = notes;
    json["backups"].push_back(std::move(entry));
    text += fmt::format(
        "{}, made {}, has {}; {} {}\n", Quoted(backup.name),
        TimeText(restored->summary().create_time().seconds()),
        Counted(restored->summary().keys(), restored->summary().versions()),
        options.dry_run ? "a restore would add" : "added",
        Counted(restored->added_keys(), restored->added_versions()));
    for (const std::string& note : notes) text += "  " + note + "\n";
  }
  if (!text.empty()) failure.Update(printer.Print(json, text));
  return failure;
}

absl::Status Inspect(const Client& /*client*/, const Printer& printer,
                     const BackupFlags& options) {
  SM4D_ASSIGN_OR_RETURN(const BackupFile backup, ReadBackup(options.in));
  const std::string created = TimeText(backup.created_microseconds / 1'000'000);
  const std::string root_key_id = Hex(backup.root_key_id);
  return printer.Print(
      {{"created", created},
       {"root_key_id", root_key_id},
       {"bytes", backup.bytes.size()}},
      Aligned({{"created", created},
               {"root key id", root_key_id},
               {"bytes", std::to_string(backup.bytes.size())},
               {"checked", "no; `backup restore --dry-run` does that"}}));
}

absl::Status RotateRoot(const Client& client, const Printer& printer,
                        const BackupFlags& /*options*/) {
  SM4D_ASSIGN_OR_RETURN(const auto rotated, KeyAdmin(client).RotateRootKey());
  const std::string id = Hex(AsBytes(rotated.root_key_id()));
  const std::string former = Hex(AsBytes(rotated.former_root_key_id()));
  return printer.Print(
      {{"root_key_id", id}, {"former_root_key_id", former}},
      fmt::format("rotated {} from id {} to id {}\nrenew your copy of it: "
                  "backups from now on need the new key\n",
                  rotated.source(), former, id));
}

}  // namespace

void AddBackupCommands(CLI::App& app, Actions& actions) {
  auto options = std::make_shared<BackupFlags>();
  const auto add = [&](CLI::App& parent, const char* name, const char* help,
                       decltype(&Create) run) -> CLI::App& {
    parent.require_subcommand(1);
    CLI::App& command = *parent.add_subcommand(name, help);
    actions[&command] = [options, run](const Client& client,
                                       const Printer& printer) {
      return run(client, printer, *options);
    };
    return command;
  };

  CLI::App& backup = *app.add_subcommand("backup", "Back up and restore keys");
  CLI::App& create =
      add(backup, "create", "Write a sealed backup, while the daemon serves",
          Create);
  create.add_flag("--confirm", options->confirm,
                  "Count it as a backup even if it goes into a pipe");
  create
      .add_option("-o,--output", options->out,
                  "A file, or - for standard output")
      ->type_name("OUT")
      ->required();
  CLI::App& restore =
      add(backup, "restore", "Merge backups in, the newest first", Restore);
  restore.add_option("FILE", options->files)->type_name("")->required();
  restore
      .add_option("--root-key", options->root_key,
                  "The backup's root key, if it is not the daemon's")
      ->type_name("FILE")
      ->check(NotEmpty());
  restore.add_flag("--dry-run", options->dry_run,
                   "Check the backups, and change nothing");
  add(backup, "inspect", "Show when a backup was made, and its root key's id",
      Inspect)
      .add_option("FILE", options->in)
      ->type_name("")
      ->required();

  add(*app.add_subcommand("root-key", "Rotate the key over all others"),
      "rotate", "Move to a new root key", RotateRoot);
}

}  // namespace sm4d::cli
