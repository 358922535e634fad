#include "server/keyring/master_key.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <optional>

#include "common/atomic_file.h"
#include "common/key_file.h"
#include "server/format/primitives.h"

namespace sm4d {
namespace {

constexpr std::string_view kContext = "sm4d master key";

absl::StatusOr<KeyWrapper> WrapperOf(Bytes key, const sm4::Backend& backend) {
  SM4D_ASSIGN_OR_RETURN(KeyLease material, MakeKeyMaterial(key));
  return KeyWrapper(backend, std::move(material));
}

absl::StatusOr<SecretBytes> ReadRootKey(const std::filesystem::path& path) {
  SM4D_ASSIGN_OR_RETURN(const File file, File::Open(path, O_RDONLY));
  SM4D_ASSIGN_OR_RETURN(const SecretBytes contents, ReadKeyFile(file));
  absl::StatusOr<SecretBytes> key =
      DecodeKey(contents, KeyEncoding::kHex, sm4::kKeyBytes);
  if (!key.ok()) {
    return Error(Code::kFailedPrecondition,
                 "the root key {} is not 32 hex digits ({}); restore it from "
                 "your copy",
                 Quoted(path.native()), MessageOf(key.status()));
  }
  return key;
}

absl::StatusOr<SecretBytes> CreateRootKey(const std::filesystem::path& path) {
  SM4D_ASSIGN_OR_RETURN(SecretBytes key, RandomKey(sm4::kKeyBytes));
  SecretBytes line(2 * key.size() + 1, '\n');
  WriteHex(key, line.data());
  SM4D_ASSIGN_OR_RETURN(const auto file, AtomicFile::Create(path, 0600));
  SM4D_RETURN_IF_ERROR(file->file().Write(line));
  SM4D_RETURN_IF_ERROR(file->PublishAsNew());
  spdlog::info(
      "made the root key {}; without a copy of it no key can be "
      "recovered",
      Quoted(path.native()));
  return key;
}

absl::StatusOr<KeyWrapper> CreateMasterKey(Database& database,
                                           const RootKeyFile& root,
                                           const sm4::Backend& backend) {
  absl::StatusOr<SecretBytes> root_key = ReadRootKey(root.path);
  if (root_key.ok()) {
    spdlog::warn(
        "found a root key but no keys, so starting an empty keyring; "
        "if there were keys here, restore the database");
  }
  // A link to nowhere may be a volume that is not mounted yet.
  std::error_code ignored;
  if (root.may_create && absl::IsNotFound(root_key.status()) &&
      !std::filesystem::is_symlink(root.path, ignored)) {
    root_key = CreateRootKey(root.path);
  }
  SM4D_RETURN_IF_ERROR(root_key.status());
  SM4D_ASSIGN_OR_RETURN(const KeyWrapper wrapper,
                        WrapperOf(*root_key, backend));
  SM4D_ASSIGN_OR_RETURN(const SecretBytes master, RandomKey(sm4::kKeyBytes));
  SM4D_ASSIGN_OR_RETURN(const std::string wrapped,
                        wrapper.Wrap(master, kContext));
  SM4D_RETURN_IF_ERROR(database.Transact([&] {
    return database.Execute("INSERT INTO master_key VALUES (1, $1)",
                            {AsBytes(wrapped)});
  }));
  return WrapperOf(master, backend);
}

absl::Status Damaged() {
  return Error(Code::kDataLoss,
               "the master key in the key database is damaged; restore the "
               "database from a backup");
}

absl::StatusOr<KeyWrapper> UnwrapMasterKey(Bytes wrapped,
                                           const RootKeyFile& root,
                                           const sm4::Backend& backend) {
  const absl::StatusOr<KeyId> needed =
      KeyIdOfRecord(wrapped, RecordType::kValue);
  if (!needed.ok()) return Damaged();
  const absl::StatusOr<SecretBytes> root_key = ReadRootKey(root.path);
  if (absl::IsNotFound(root_key.status())) {
    return Error(Code::kFailedPrecondition,
                 "the root key {} is missing, and the stored keys need it (id "
                 "{}); restore it, or name it with --root-key",
                 Quoted(root.path.native()), Hex(*needed));
  }
  SM4D_RETURN_IF_ERROR(root_key.status());
  SM4D_ASSIGN_OR_RETURN(const KeyWrapper wrapper,
                        WrapperOf(*root_key, backend));
  if (wrapper.id() != *needed) {
    return Error(
        Code::kFailedPrecondition,
        "the root key {} is the wrong one: it has id {}, and the stored "
        "keys need id {}; restore that one",
        Quoted(root.path.native()), Hex(wrapper.id()), Hex(*needed));
  }
  const absl::StatusOr<SecretBytes> master = wrapper.Unwrap(wrapped, kContext);
  if (!master.ok() || master->size() != sm4::kKeyBytes) return Damaged();
  using std::filesystem::perms;
  std::error_code unreadable;
  if ((std::filesystem::status(root.path, unreadable).permissions() &
       perms::others_all) != perms::none) {
    spdlog::warn("the root key {} is open to other users; give it mode 0600",
                 Quoted(root.path.native()));
  }
  return WrapperOf(*master, backend);
}

}  // namespace

absl::StatusOr<KeyWrapper> OpenMasterKey(Database& database,
                                         const RootKeyFile& root,
                                         const sm4::Backend& backend) {
  std::optional<std::string> wrapped;
  // Keys with no master key over them are damage, not a new database.
  SM4D_RETURN_IF_ERROR(database.Execute(
      "SELECT (SELECT wrapped FROM master_key) "
      "WHERE EXISTS (SELECT 1 FROM master_key) OR EXISTS (SELECT 1 FROM keys)",
      {}, [&](const SqlRow& row) {
        wrapped = row.Text(0);
        return absl::OkStatus();
      }));
  return wrapped ? UnwrapMasterKey(AsBytes(*wrapped), root, backend)
                 : CreateMasterKey(database, root, backend);
}

}  // namespace sm4d
