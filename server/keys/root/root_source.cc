#include "server/keys/root/root_source.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "common/base/atomic_file.h"
#include "common/format/primitives.h"
#include "common/text/key_file.h"
#include "server/keys/root/secret_command.h"
#include "sm4/key.h"

namespace sm4d {
namespace {

// Well within what ReadKeyFile takes.
constexpr size_t kMaxRootKeys = 900;
constexpr size_t kLineBytes = 2 * sm4::kKeyBytes + 1;

absl::StatusOr<SecretBytes> ReadText(const RootKeySource& source) {
  if (!source.command.empty()) {
    return OutputOf(source.command, source.command_timeout);
  }
  std::filesystem::path path = source.file;
  if (!source.credential.empty()) {
    const char* folder = std::getenv("CREDENTIALS_DIRECTORY");
    if (folder == nullptr || *folder == '\0') {
      return Error(
          Code::kFailedPrecondition,
          "{} cannot be read, since $CREDENTIALS_DIRECTORY is not set; "
          "start sm4d from a unit with LoadCredential= or "
          "LoadCredentialEncrypted=",
          source.Describe());
    }
    path = std::filesystem::path(folder) / source.credential;
  }
  SM4D_ASSIGN_OR_RETURN(const File file, File::Open(path, O_RDONLY));
  return ReadKeyFile(file);
}

}  // namespace

std::string RootKeySource::Describe() const {
  if (!command.empty()) {
    return fmt::format("the root key from the command {}", Quoted(command[0]));
  }
  if (!credential.empty()) {
    return fmt::format("the root key in the credential {}", Quoted(credential));
  }
  return fmt::format("the root key {}", Quoted(file.native()));
}

absl::StatusOr<RootKeys> RootKeySource::Read() const {
  SM4D_ASSIGN_OR_RETURN(const SecretBytes text, ReadText(*this));
  absl::StatusOr<RootKeys> keys = ParseRootKeys(text);
  if (keys.ok()) return keys;
  return Error(Code::kFailedPrecondition,
               "{} is not 32 hex digits a line ({}); restore it from your copy",
               Describe(), MessageOf(keys.status()));
}

absl::StatusOr<RootKeys> RootKeySource::WriteNewKey(RootKeys former) const {
  if (former.size() >= kMaxRootKeys) {
    return Error(
        Code::kResourceExhausted,
        "{} lists {} keys, which is the limit; take its last lines out",
        Describe(), former.size());
  }
  RootKeys keys = std::move(former);
  SM4D_ASSIGN_OR_RETURN(SecretBytes key, RandomKey(sm4::kKeyBytes));
  keys.insert(keys.begin(), std::move(key));
  SecretBytes text(keys.size() * kLineBytes, '\n');
  for (size_t i = 0; i < keys.size(); ++i) {
    WriteHex(keys[i], &text[i * kLineBytes]);
  }
  SM4D_ASSIGN_OR_RETURN(const auto out, AtomicFile::Create(file, 0600));
  SM4D_RETURN_IF_ERROR(out->file().Write(text));
  SM4D_RETURN_IF_ERROR(keys.size() == 1 ? out->PublishAsNew()
                                        : out->PublishOverExisting());
  return keys;
}

absl::StatusOr<RootKeys> RootKeySource::ReadAgain() const {
  std::error_code unreadable;
  if (is_file() && std::filesystem::is_other(file, unreadable)) {
    return Error(Code::kFailedPrecondition,
                 "{} is not a plain file, so it is read only when sm4d starts",
                 Describe());
  }
  return Read();
}

absl::Status RootKeySource::MakeSureOf(Bytes root) const {
  if (!command.empty()) {
    SM4D_ASSIGN_OR_RETURN(const RootKeys again, Read());
    if (EqualInConstantTime(again.front(), root)) return absl::OkStatus();
    return Error(Code::kFailedPrecondition,
                 "{} differs from one run to the next; the command must print "
                 "a stored key, not make one",
                 Describe());
  }
  std::error_code error;
  if (is_file() && std::filesystem::is_regular_file(file, error)) {
    // It may lie on a file system that is read-only.
    const absl::StatusOr<File> opened = File::Open(file, O_RDONLY);
    if (opened.ok()) opened->Sync().IgnoreError();
    SyncFolder(std::filesystem::canonical(file, error).parent_path())
        .IgnoreError();
  }
  return absl::OkStatus();
}

}  // namespace sm4d
