#include "common/format/disk_header.h"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "common/base/big_endian.h"

namespace sm4d {
namespace {

constexpr std::array<uint8_t, 8> kDiskMagic = {'S', 'M', '4', '-',
                                               'D', 'I', 'S', 'K'};
constexpr uint8_t kDiskVersion = 1;
constexpr uint8_t kIeee = 1;
constexpr uint8_t kGb = 2;

void StoreBigEndian(uint64_t number, MutableBytes bytes) {
  for (uint8_t& byte : std::views::reverse(bytes)) {
    byte = static_cast<uint8_t>(number);
    number >>= 8;
  }
}

}  // namespace

absl::Status CheckSectorBytes(uint64_t sector_bytes) {
  if (sector_bytes == 512 || sector_bytes == 4096) return absl::OkStatus();
  return Error(Code::kInvalidArgument, "a sector has 512 or 4096 bytes, not {}",
               sector_bytes);
}

absl::Status DiskShape::Check() const {
  if (!TraitsOf(mode).is_for_sectors) {
    return Error(Code::kInvalidArgument, "a disk's mode is xts-ieee or xts-gb");
  }
  SM4D_RETURN_IF_ERROR(CheckSectorBytes(sector_bytes));
  if (disk_bytes == 0 || disk_bytes > kMaxDiskBytes ||
      disk_bytes % sector_bytes != 0) {
    return Error(Code::kInvalidArgument,
                 "a disk cannot have {} bytes; give a whole number of {}-byte "
                 "sectors, from one sector to 4 EiB",
                 disk_bytes, sector_bytes);
  }
  return absl::OkStatus();
}

absl::StatusOr<DiskHeader> DiskHeader::Describing(const DiskShape& shape) {
  SM4D_RETURN_IF_ERROR(shape.Check());
  DiskHeader header = {.magic = kDiskMagic,
                       .version = kDiskVersion,
                       .standard = shape.mode == Purpose::kXtsGb ? kGb : kIeee};
  StoreBigEndian(shape.sector_bytes, header.sector_bytes);
  StoreBigEndian(shape.disk_bytes, header.disk_bytes);
  return header;
}

bool DiskHeader::HasMagic(Bytes start) {
  return AsText(start).starts_with(AsText(kDiskMagic));
}

absl::StatusOr<DiskHeader> DiskHeader::Parse(Bytes bytes) {
  if (!HasMagic(bytes)) {
    return Error(
        Code::kInvalidArgument,
        "this is not a disk's header: it does not start with \"SM4-DISK\"");
  }
  if (bytes.size() > kDiskMagic.size() &&
      bytes[kDiskMagic.size()] != kDiskVersion) {
    return Error(Code::kInvalidArgument,
                 "the disk has unknown format version {}; this sm4d reads "
                 "version 1, so use a newer one",
                 bytes[kDiskMagic.size()]);
  }
  if (bytes.size() != kDiskHeaderBytes) {
    return Error(Code::kInvalidArgument, "a disk's header has {} bytes, not {}",
                 kDiskHeaderBytes, bytes.size());
  }
  DiskHeader header = {};
  std::memcpy(&header, bytes.data(), sizeof(header));
  if ((header.standard != kIeee && header.standard != kGb) ||
      !header.shape().Check().ok() ||
      !KeyIdOfRecord(header.wrapped, RecordType::kDiskKey).ok()) {
    return Error(Code::kDataLoss,
                 "the disk's header is damaged; restore it from a backup");
  }
  return header;
}

DiskShape DiskHeader::shape() const {
  return {.mode = standard == kGb ? Purpose::kXtsGb : Purpose::kXtsIeee,
          .sector_bytes = LoadBigEndian<uint16_t>(sector_bytes.data()),
          .disk_bytes = LoadBigEndian<uint64_t>(disk_bytes.data())};
}

KeyId DiskHeader::key_id() const { return KeyIdAt(wrapped); }

}  // namespace sm4d
