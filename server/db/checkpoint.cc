#include "server/db/checkpoint.h"

#include <fcntl.h>

#include <algorithm>

#include "common/base/atomic_file.h"
#include "common/base/big_endian.h"

namespace sm4d {
namespace {

// The file is this, then schema(8) || sequence(8) || keyring(32) || stamp(32).
constexpr std::string_view kCheckpointMagic = "SM4C\x01";
constexpr size_t kCheckpointBytes = kCheckpointMagic.size() + 80;

}  // namespace

absl::StatusOr<std::optional<Checkpoint>> Checkpoint::Load(
    const std::filesystem::path& file) {
  const absl::StatusOr<File> opened = File::Open(file, O_RDONLY);
  if (absl::IsNotFound(opened.status())) return std::nullopt;
  SM4D_RETURN_IF_ERROR(opened.status());
  std::array<uint8_t, kCheckpointBytes + 1> bytes = {};
  SM4D_ASSIGN_OR_RETURN(const size_t size, opened->ReadFull(bytes));
  if (size != kCheckpointBytes ||
      !AsText(bytes).starts_with(kCheckpointMagic)) {
    return Error(Code::kDataLoss,
                 "{} is damaged; delete it, which loses no key, but then sm4d "
                 "cannot tell whether the database is an older copy",
                 Quoted(file.native()));
  }
  const Bytes fields = Bytes(bytes).subspan(kCheckpointMagic.size());
  Checkpoint loaded;
  loaded.schema = LoadBigEndian<uint64_t>(&fields[0]);
  loaded.position.sequence = LoadBigEndian<uint64_t>(&fields[8]);
  std::copy_n(&fields[16], sizeof(Mac), loaded.keyring.begin());
  std::copy_n(&fields[48], sizeof(Mac), loaded.position.stamp.begin());
  return loaded;
}

absl::Status Checkpoint::Save(const std::filesystem::path& file) const {
  std::string bytes(kCheckpointMagic);
  AppendBigEndian<uint64_t>(schema, bytes);
  AppendBigEndian<uint64_t>(position.sequence, bytes);
  bytes.append(AsText(keyring)).append(AsText(position.stamp));
  SM4D_ASSIGN_OR_RETURN(const auto out, AtomicFile::Create(file, 0600));
  SM4D_RETURN_IF_ERROR(out->file().Write(AsBytes(bytes)));
  return out->PublishOverExisting();
}

}  // namespace sm4d
