#include "client/nbd/encrypted_disk.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "client/cpp/positioned_io.h"

namespace sm4d::nbd {
namespace {

using Clock = std::chrono::steady_clock;
using Use = RangeLocks::Use;

constexpr uint64_t kPieceBytes = kMebibyte;

// A daemon that is stopping cancels its calls, and a busy one refuses them.
bool MayPass(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsCancelled(status) || absl::IsResourceExhausted(status);
}

}  // namespace

EncryptedDisk::EncryptedDisk(const File& image, const DiskHeader& header,
                             StorageClient storage,
                             std::optional<SectorCipher> cipher,
                             Patience patience)
    : image_(image),
      key_(header),
      shape_(header.shape()),
      storage_(std::move(storage)),
      cipher_(std::move(cipher)),
      patience_(std::move(patience)) {}

absl::Status EncryptedDisk::Read(uint64_t offset, MutableBytes out) {
  return InPieces(
      {offset, offset + out.size()}, [&](Extent piece, Time give_up) {
        return ReadPiece(piece, &out[piece.begin - offset], give_up);
      });
}

absl::Status EncryptedDisk::Write(uint64_t offset, Bytes data) {
  return InPieces(
      {offset, offset + data.size()}, [&](Extent piece, Time give_up) {
        return WritePiece(piece, &data[piece.begin - offset], give_up);
      });
}

absl::Status EncryptedDisk::Zero(uint64_t offset, uint64_t size) {
  return InPieces({offset, offset + size}, [&](Extent piece, Time give_up) {
    return WritePiece(piece, nullptr, give_up);
  });
}

// Holes already read as zeros, so trimming a new disk costs nothing.
absl::Status EncryptedDisk::Erase(uint64_t offset, uint64_t size) {
  Extent rest = SectorsWithin({offset, offset + size});
  while (rest.size() > 0) {
    const off_t data =
        lseek(image_.descriptor(),
              static_cast<off_t>(kDiskDataOffset + rest.begin), SEEK_DATA);
    if (data < 0 && errno == ENXIO) break;
    const off_t hole =
        data < 0 ? -1 : lseek(image_.descriptor(), data, SEEK_HOLE);
    // A device does not say where its holes are.
    if (hole < 0) return Zero(rest.begin, rest.size());
    const Extent written =
        SectorsAround({std::min(data - kDiskDataOffset, rest.end),
                       std::min(hole - kDiskDataOffset, rest.end)});
    SM4D_RETURN_IF_ERROR(Zero(written.begin, written.size()));
    rest.begin = written.end;
  }
  return absl::OkStatus();
}

absl::Status EncryptedDisk::Punch(uint64_t offset, uint64_t size) {
  const Extent sectors = SectorsWithin({offset, offset + size});
  if (sectors.size() == 0) return absl::OkStatus();
  {
    const RangeLocks::Lock lock(locks_, sectors.begin, sectors.end,
                                Use::kWrite);
    if (fallocate(image_.descriptor(),
                  FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  static_cast<off_t>(kDiskDataOffset + sectors.begin),
                  static_cast<off_t>(sectors.size())) == 0) {
      return absl::OkStatus();
    }
    if (errno != EOPNOTSUPP && errno != EINVAL) {
      return FileError("trim", image_.name());
    }
  }
  return Erase(offset, size);
}

absl::Status EncryptedDisk::Flush() {
  const std::scoped_lock lock(flush_mutex_);
  if (fdatasync(image_.descriptor()) != 0) {
    flush_failure_.Update(FileError("flush", image_.name()));
  }
  return flush_failure_;
}

EncryptedDisk::Extent EncryptedDisk::SectorsAround(Extent extent) const {
  const uint64_t mask = shape_.sector_bytes - 1;
  return {extent.begin & ~mask, (extent.end + mask) & ~mask};
}

EncryptedDisk::Extent EncryptedDisk::SectorsWithin(Extent extent) const {
  const uint64_t mask = shape_.sector_bytes - 1;
  const uint64_t end = extent.end & ~mask;
  return {std::min((extent.begin + mask) & ~mask, end), end};
}

absl::Status EncryptedDisk::InPieces(
    Extent extent,
    const std::function<absl::Status(Extent, Time give_up)>& work) const {
  while (extent.size() > 0) {
    const uint64_t end =
        std::min(SectorsAround(extent).begin + kPieceBytes, extent.end);
    SM4D_RETURN_IF_ERROR(
        work({extent.begin, end}, Clock::now() + patience_.limit));
    extent.begin = end;
  }
  return absl::OkStatus();
}

absl::Status EncryptedDisk::ReadPiece(Extent piece, uint8_t* out,
                                      Time give_up) {
  const Extent sectors = SectorsAround(piece);
  // Half of a write to a sector would decrypt to noise.
  std::optional<RangeLocks::Lock> lock(std::in_place, locks_, sectors.begin,
                                       sectors.end, Use::kRead);
  if (runs_cipher() && piece == sectors) {
    const MutableBytes bytes(out, sectors.size());
    SM4D_RETURN_IF_ERROR(
        ReadAt(image_, kDiskDataOffset + sectors.begin, bytes));
    lock.reset();
    return cipher_->Run(Direction::kDecrypt, sectors.begin, bytes, bytes);
  }
  SM4D_ASSIGN_OR_RETURN(MessageBuffer stored, Load(sectors));
  lock.reset();
  return Decrypt(std::move(stored), piece, out, give_up);
}

absl::Status EncryptedDisk::WritePiece(Extent piece, const uint8_t* data,
                                       Time give_up) {
  const Extent sectors = SectorsAround(piece);
  const RangeLocks::Lock lock(locks_, sectors.begin, sectors.end, Use::kWrite);
  if (runs_cipher() && data != nullptr && piece == sectors) {
    return EncryptHereAndStore(sectors.begin, {data, sectors.size()});
  }
  // gRPC may keep a failed call's memory, so it cannot borrow the caller's.
  MessageBuffer buffer(sectors.size(), MessageBuffer::Holds::kPlaintext);
  const auto keep_old = [&](uint64_t begin) -> absl::Status {
    const Extent sector = {begin, begin + shape_.sector_bytes};
    SM4D_ASSIGN_OR_RETURN(MessageBuffer stored, Load(sector));
    return Decrypt(std::move(stored), sector,
                   &buffer.bytes()[begin - sectors.begin], give_up);
  };
  const uint64_t last = sectors.end - shape_.sector_bytes;
  if (piece.begin > sectors.begin) {
    SM4D_RETURN_IF_ERROR(keep_old(sectors.begin));
  }
  if (piece.end < sectors.end && piece.begin <= last) {
    SM4D_RETURN_IF_ERROR(keep_old(last));
  }
  uint8_t* const place = &buffer.bytes()[piece.begin - sectors.begin];
  if (data != nullptr) {
    std::memcpy(place, data, piece.size());
  } else {
    std::memset(place, 0, piece.size());
  }

  if (runs_cipher()) return EncryptHereAndStore(sectors.begin, buffer.bytes());
  const absl::Cord plaintext = std::move(buffer).ToCord();
  const auto encrypt = [&] {
    return storage_.EncryptSectors(key_, sectors.begin / shape_.sector_bytes,
                                   plaintext);
  };
  SM4D_ASSIGN_OR_RETURN(const absl::Cord encrypted, Insist(give_up, encrypt));
  return WriteAt(image_, kDiskDataOffset + sectors.begin, encrypted);
}

absl::Status EncryptedDisk::EncryptHereAndStore(uint64_t offset,
                                                Bytes plaintext) const {
  MessageBuffer sealed(plaintext.size(), MessageBuffer::Holds::kCiphertext);
  SM4D_RETURN_IF_ERROR(
      cipher_->Run(Direction::kEncrypt, offset, plaintext, sealed.bytes()));
  return WriteAt(image_, kDiskDataOffset + offset, std::move(sealed).ToCord());
}

absl::StatusOr<MessageBuffer> EncryptedDisk::Load(Extent sectors) const {
  MessageBuffer buffer(sectors.size(), MessageBuffer::Holds::kCiphertext);
  SM4D_RETURN_IF_ERROR(
      ReadAt(image_, kDiskDataOffset + sectors.begin, buffer.bytes()));
  return buffer;
}

absl::Status EncryptedDisk::Decrypt(MessageBuffer stored, Extent wanted,
                                    uint8_t* out, Time give_up) const {
  const uint64_t begin = SectorsAround(wanted).begin;
  absl::Cord plaintext;
  if (runs_cipher()) {
    MessageBuffer opened(stored.bytes().size(),
                         MessageBuffer::Holds::kPlaintext);
    SM4D_RETURN_IF_ERROR(cipher_->Run(Direction::kDecrypt, begin,
                                      stored.bytes(), opened.bytes()));
    plaintext = std::move(opened).ToCord();
  } else {
    const absl::Cord sealed = std::move(stored).ToCord();
    const auto decrypt = [&] {
      return storage_.DecryptSectors(key_, begin / shape_.sector_bytes, sealed);
    };
    SM4D_ASSIGN_OR_RETURN(plaintext, Insist(give_up, decrypt));
  }
  CopyCord(plaintext.Subcord(wanted.begin - begin, wanted.size()), out);
  return absl::OkStatus();
}

// A sector call changes nothing in the daemon, so it is safe to repeat.
absl::StatusOr<absl::Cord> EncryptedDisk::Insist(
    Time give_up,
    const std::function<absl::StatusOr<absl::Cord>()>& call) const {
  constexpr std::chrono::milliseconds kLongestPause(250);
  // Its time ran out behind another request, which found the daemon away.
  if (give_up < last_given_up_.load()) {
    return Error(Code::kUnavailable, "gave up waiting for the daemon");
  }
  for (std::chrono::milliseconds pause(10);;
       pause = std::min(2 * pause, kLongestPause)) {
    absl::StatusOr<absl::Cord> result = call();
    if (!MayPass(result.status())) return result;
    const bool is_late = Clock::now() >= give_up;
    if (is_late) last_given_up_ = Clock::now();
    if (is_late || !patience_.pause(pause)) {
      return Error(Code::kUnavailable, "gave up waiting for the daemon: {}",
                   MessageOf(result.status()));
    }
  }
}

}  // namespace sm4d::nbd
