#include "client/cpp/disk_image.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <optional>

#include "client/cpp/positioned_io.h"

namespace sm4d {
namespace {

absl::StatusOr<DiskHeader> ReadHeaderAt(const File& image, uint64_t offset) {
  SM4D_ASSIGN_OR_RETURN(const uint64_t size, ImageBytes(image));
  std::array<uint8_t, kDiskHeaderBytes> bytes = {};
  if (offset + bytes.size() <= size) {
    SM4D_RETURN_IF_ERROR(ReadAt(image, offset, bytes));
  }
  if (DiskHeader::HasMagic(bytes)) return DiskHeader::Parse(bytes);
  return Error(
      Code::kNotFound,
      "{} is not an sm4d disk: it has no header; encrypt a plain image "
      "with `sm4ctl disk import`, or make one with `sm4ctl disk create`",
      Quoted(image.name()));
}

absl::Status CheckHoldsDisk(const File& image, const DiskHeader& header) {
  SM4D_ASSIGN_OR_RETURN(const uint64_t size, ImageBytes(image));
  const uint64_t needed = kDiskDataOffset + header.shape().disk_bytes;
  if (size >= needed) return absl::OkStatus();
  return Error(Code::kDataLoss,
               "{} is truncated: it has {} bytes and its disk needs {}; use a "
               "complete copy",
               Quoted(image.name()), size, needed);
}

}  // namespace

absl::StatusOr<File> OpenImage(const std::string& path, ImageAccess access) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0) return FileError("open", path);
  if (!S_ISREG(info.st_mode) && !S_ISBLK(info.st_mode)) {
    return Error(Code::kInvalidArgument,
                 "{} cannot hold a disk; give a file or a block device",
                 Quoted(path));
  }
  const bool writes = access == ImageAccess::kWrite;
  // O_EXCL refuses a device that is mounted or otherwise claimed.
  const int exclusive = S_ISBLK(info.st_mode) ? O_EXCL : 0;
  SM4D_ASSIGN_OR_RETURN(
      File image, File::Open(path, writes ? O_RDWR | exclusive : O_RDONLY));
  // This kind of lock survives a fork, and QEMU heeds it too.
  struct flock whole = {
      .l_type = static_cast<int16_t>(writes ? F_WRLCK : F_RDLCK),
      .l_whence = SEEK_SET};
  if (fcntl(image.descriptor(), F_OFD_SETLK, &whole) == 0) return image;
  if (errno != EAGAIN && errno != EACCES) return FileError("lock", path);
  return Error(Code::kFailedPrecondition,
               "{} is in use by another program, and a disk that is written "
               "has only one user; stop the other first",
               Quoted(path));
}

absl::StatusOr<uint64_t> ImageBytes(const File& image) {
  const off_t size = lseek(image.descriptor(), 0, SEEK_END);
  if (size < 0) return FileError("seek in", image.name());
  return size;
}

HeaderCopies ReadHeaderCopies(const File& image) {
  return {ReadHeaderAt(image, kDiskHeaderOffsets[0]),
          ReadHeaderAt(image, kDiskHeaderOffsets[1])};
}

absl::StatusOr<ChosenHeader> ChooseHeader(
    const File& image,
    const std::function<absl::Status(const DiskHeader&)>& open) {
  const auto [first, second] = ReadHeaderCopies(image);
  if (!first.ok() && !second.ok()) {
    return absl::IsNotFound(first.status()) ? second.status() : first.status();
  }
  const bool agree = first == second;
  std::optional<DiskHeader> chosen;
  absl::Status refusal;
  bool one_is_damaged = false;
  for (const auto& copy : {first, second}) {
    if (!copy.ok()) continue;
    const absl::Status opened = open(*copy);
    refusal.Update(opened);
    one_is_damaged |= absl::IsDataLoss(opened);
    if (opened.ok() && !chosen) chosen = *copy;
    if (agree) break;
  }
  if (!chosen) return refusal;
  // A copy that was only refused may be the disk's real header.
  if (first.ok() && second.ok() && !one_is_damaged &&
      !std::ranges::equal(first->description(), second->description())) {
    return Error(Code::kDataLoss,
                 "{} holds the headers of two different disks; restore its "
                 "first MiB from a backup",
                 Quoted(image.name()));
  }
  SM4D_RETURN_IF_ERROR(CheckHoldsDisk(image, *chosen));
  return ChosenHeader{*chosen, agree};
}

absl::Status StoreHeader(const File& image, const DiskHeader& header) {
  // A whole block, so that one that cannot be read is replaced without reading.
  std::string block(AsText(header.bytes()));
  block.resize(4 * kKibibyte);
  for (const uint64_t offset : kDiskHeaderOffsets) {
    const absl::StatusOr<DiskHeader> stored = ReadHeaderAt(image, offset);
    if (!stored.ok() || *stored != header) {
      SM4D_RETURN_IF_ERROR(WriteAt(image, offset, absl::Cord(block)));
    }
    SM4D_RETURN_IF_ERROR(image.Sync());
  }
  return absl::OkStatus();
}

}  // namespace sm4d
