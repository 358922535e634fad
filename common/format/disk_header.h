// A disk's header. docs/storage.md defines it.

#ifndef COMMON_FORMAT_DISK_HEADER_H_
#define COMMON_FORMAT_DISK_HEADER_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "common/base/limits.h"
#include "common/base/purpose.h"
#include "common/format/layout.h"

namespace sm4d {

inline constexpr size_t kDiskHeaderBytes = 113;
inline constexpr uint64_t kMaxDiskBytes = uint64_t{1} << 62;
// For one call, so that its reply fits gRPC's default limit.
inline constexpr size_t kMaxSectorCallBytes = 3 * kMebibyte;

absl::Status CheckSectorBytes(uint64_t sector_bytes);

// What is fixed for the life of a disk.
struct DiskShape {
  absl::Status Check() const;

  // kXtsIeee or kXtsGb.
  Purpose mode = Purpose::kXtsIeee;
  uint32_t sector_bytes = 4096;
  uint64_t disk_bytes = 0;
};

struct DiskHeader {
  // With `disk_id` and `wrapped` still to be filled in.
  static absl::StatusOr<DiskHeader> Describing(const DiskShape& shape);
  // Checks the form only. Whether a header is genuine shows when it is opened.
  static absl::StatusOr<DiskHeader> Parse(Bytes bytes);
  static bool HasMagic(Bytes start);

  DiskShape shape() const;
  KeyId key_id() const;
  Bytes bytes() const {
    return {reinterpret_cast<const uint8_t*>(this), sizeof(*this)};
  }
  // All that precedes `wrapped`, whose context it is.
  Bytes description() const {
    return bytes().first(sizeof(*this) - wrapped.size());
  }

  bool operator==(const DiskHeader&) const = default;

  std::array<uint8_t, 8> magic;
  uint8_t version;
  uint8_t standard;
  std::array<uint8_t, 2> sector_bytes;
  std::array<uint8_t, 8> disk_bytes;
  std::array<uint8_t, 12> disk_id;
  std::array<uint8_t, kRecordOverhead + KeyBytesFor(Purpose::kXtsIeee)> wrapped;
};
static_assert(sizeof(DiskHeader) == kDiskHeaderBytes);

}  // namespace sm4d

#endif  // COMMON_FORMAT_DISK_HEADER_H_
