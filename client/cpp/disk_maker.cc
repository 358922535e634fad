#include "client/cpp/disk_maker.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <future>
#include <utility>

#include "client/cpp/message_buffer.h"
#include "client/cpp/positioned_io.h"

namespace sm4d {
namespace {

constexpr size_t kPieceBytes = kMebibyte;
constexpr size_t kPiecesInHand = 4;

// Leaves `size` bytes of zeros, in a file as one hole.
absl::Status Clear(const File& image, uint64_t size) {
  SM4D_ASSIGN_OR_RETURN(const struct stat info, image.Stat());
  const int descriptor = image.descriptor();
  const auto length = static_cast<off_t>(size);
  if (S_ISREG(info.st_mode)) {
    // Growing first finds a size that is too large while nothing is lost.
    const bool done =
        ftruncate(descriptor, std::max(length, info.st_size)) == 0 &&
        ftruncate(descriptor, 0) == 0 && ftruncate(descriptor, length) == 0;
    return done ? absl::OkStatus() : FileError("resize", image.name());
  }
  SM4D_ASSIGN_OR_RETURN(const uint64_t room, ImageBytes(image));
  if (room < size) {
    return Error(Code::kInvalidArgument,
                 "{} has {} bytes, and the disk with its headers needs {}; "
                 "give a larger device",
                 Quoted(image.name()), room, size);
  }
  if (fallocate(descriptor, FALLOC_FL_ZERO_RANGE | FALLOC_FL_KEEP_SIZE, 0,
                static_cast<off_t>(room)) != 0) {
    return FileError("clear", image.name());
  }
  return absl::OkStatus();
}

// `begin` sees the first piece before anything is written.
absl::Status Fill(const StorageClient& storage, const DiskHeader& header,
                  Source& plaintext, const File& image,
                  const std::function<absl::Status(Bytes)>& begin) {
  const DiskShape shape = header.shape();
  const auto store = [&](uint64_t offset,
                         const absl::Cord& sectors) -> absl::Status {
    SM4D_ASSIGN_OR_RETURN(
        const absl::Cord encrypted,
        storage.EncryptSectors(header, offset / shape.sector_bytes, sectors));
    return WriteAt(image, kDiskDataOffset + offset, encrypted);
  };
  std::deque<std::future<absl::Status>> in_hand;
  uint64_t offset = 0;
  for (bool ended = false; !ended;) {
    MessageBuffer buffer(kPieceBytes, MessageBuffer::Holds::kPlaintext);
    SM4D_ASSIGN_OR_RETURN(const size_t size,
                          ReadFull(plaintext, buffer.bytes()));
    ended = size < kPieceBytes;
    if (size > shape.disk_bytes - offset) {
      return Error(
          Code::kOutOfRange,
          "the input is longer than the disk's {} bytes; give a larger --size",
          shape.disk_bytes);
    }
    if (offset == 0) SM4D_RETURN_IF_ERROR(begin(buffer.bytes().first(size)));
    if (size > 0) {
      const size_t padding = -size % shape.sector_bytes;
      std::ranges::fill(buffer.bytes().subspan(size, padding), 0);
      in_hand.push_back(
          std::async(std::launch::async, store, offset,
                     std::move(buffer).ToCord().Subcord(0, size + padding)));
    }
    offset += size;
    for (; in_hand.size() > (ended ? 0 : kPiecesInHand); in_hand.pop_front()) {
      SM4D_RETURN_IF_ERROR(in_hand.front().get());
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status MakeDisk(const StorageClient& storage, const DiskHeader& header,
                      Source& plaintext, const File& image,
                      const std::function<absl::Status(Bytes)>& check_start) {
  const auto begin = [&](Bytes start) -> absl::Status {
    if (check_start) SM4D_RETURN_IF_ERROR(check_start(start));
    return Clear(image, kDiskDataOffset + header.shape().disk_bytes);
  };
  SM4D_RETURN_IF_ERROR(Fill(storage, header, plaintext, image, begin));
  SM4D_RETURN_IF_ERROR(image.Sync());
  return StoreHeader(image, header);
}

}  // namespace sm4d
