// The file or device that holds an encrypted disk: its header, twice, and then
// its sectors. docs/storage.md defines the layout.

#ifndef CLIENT_CPP_DISK_IMAGE_H_
#define CLIENT_CPP_DISK_IMAGE_H_

#include <array>
#include <cstdint>
#include <functional>
#include <string>

#include "common/base/file.h"
#include "common/format/disk_header.h"

namespace sm4d {

inline constexpr std::array<uint64_t, 2> kDiskHeaderOffsets = {0,
                                                               512 * kKibibyte};
inline constexpr uint64_t kDiskDataOffset = kMebibyte;

enum class ImageAccess : uint8_t { kRead, kWrite };

// A file or a block device. Until it is closed, it has one writer or else any
// number of readers.
absl::StatusOr<File> OpenImage(const std::string& path, ImageAccess access);

// Of a file or a block device.
absl::StatusOr<uint64_t> ImageBytes(const File& image);

// Each place's header, or why it holds none. kNotFound if there is no trace.
using HeaderCopies =
    std::array<absl::StatusOr<DiskHeader>, kDiskHeaderOffsets.size()>;
HeaderCopies ReadHeaderCopies(const File& image);

struct ChosenHeader {
  DiskHeader header;
  // Otherwise the other copy is damaged, or a rewrap was cut off.
  bool copies_agree;
};

// The first copy that `open` accepts. Only the daemon can tell a damaged one.
absl::StatusOr<ChosenHeader> ChooseHeader(
    const File& image,
    const std::function<absl::Status(const DiskHeader&)>& open);

// Durably makes each copy equal `header`, one after the other. To change a
// header, first store the one chosen: then a crash always leaves a good copy.
absl::Status StoreHeader(const File& image, const DiskHeader& header);

}  // namespace sm4d

#endif  // CLIENT_CPP_DISK_IMAGE_H_
