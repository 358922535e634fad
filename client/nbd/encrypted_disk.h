// The plaintext of a disk image, at any offset. It knows nothing of nbdkit.

#ifndef CLIENT_NBD_ENCRYPTED_DISK_H_
#define CLIENT_NBD_ENCRYPTED_DISK_H_

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>

#include "client/cpp/disk_image.h"
#include "client/cpp/message_buffer.h"
#include "client/cpp/storage_client.h"
#include "client/nbd/range_locks.h"
#include "client/nbd/sector_cipher.h"

namespace sm4d::nbd {

// How a request waits for a daemon that is away or busy.
struct Patience {
  std::chrono::seconds limit;
  // Sleeps between tries. False means to give up at once.
  std::function<bool(std::chrono::milliseconds)> pause;
};

// Thread-safe. Every range must lie within the disk. A sector is written only
// once it has been encrypted, so a failure leaves each one old or new.
class EncryptedDisk {
 public:
  // `image` is borrowed, and `header` is its own. With a `cipher`, requests
  // do not call the daemon.
  EncryptedDisk(const File& image, const DiskHeader& header,
                StorageClient storage, std::optional<SectorCipher> cipher,
                Patience patience);

  const DiskShape& shape() const { return shape_; }

  // While the daemon refuses the disk, requests go to it, cipher or none.
  void set_refused(bool is_refused) { is_refused_ = is_refused; }

  absl::Status Read(uint64_t offset, MutableBytes out);
  absl::Status Write(uint64_t offset, Bytes data);
  // Encrypts the zeros, so that the image does not show where they are.
  absl::Status Zero(uint64_t offset, uint64_t size);

  // Both make the range's whole sectors read as zeros, and leave the others.
  // Erase overwrites those that have been written. Punch frees their space.
  absl::Status Erase(uint64_t offset, uint64_t size);
  absl::Status Punch(uint64_t offset, uint64_t size);

  // Once this has failed it always does, since the kernel may have dropped the
  // writes concerned.
  absl::Status Flush();

 private:
  using Time = std::chrono::steady_clock::time_point;

  // Bytes of the disk, from `begin` up to `end`.
  struct Extent {
    bool operator==(const Extent&) const = default;
    uint64_t size() const { return end - begin; }
    uint64_t begin;
    uint64_t end;
  };

  bool runs_cipher() const { return cipher_ && !is_refused_; }

  Extent SectorsAround(Extent extent) const;
  Extent SectorsWithin(Extent extent) const;

  // Calls `work` on pieces that each suit one call to the daemon.
  absl::Status InPieces(
      Extent extent,
      const std::function<absl::Status(Extent, Time give_up)>& work) const;
  absl::Status ReadPiece(Extent piece, uint8_t* out, Time give_up);
  // Null `data` stands for zeros.
  absl::Status WritePiece(Extent piece, const uint8_t* data, Time give_up);

  // For whole sectors, which the caller has locked.
  absl::StatusOr<MessageBuffer> Load(Extent sectors) const;
  // Gives the `wanted` part of what `stored` holds.
  absl::Status Decrypt(MessageBuffer stored, Extent wanted, uint8_t* out,
                       Time give_up) const;
  absl::Status EncryptHereAndStore(uint64_t offset, Bytes plaintext) const;

  absl::StatusOr<absl::Cord> Insist(
      Time give_up,
      const std::function<absl::StatusOr<absl::Cord>()>& call) const;

  const File& image_;
  const SectorKey key_;
  const DiskShape shape_;
  const StorageClient storage_;
  const std::optional<SectorCipher> cipher_;
  const Patience patience_;
  std::atomic<bool> is_refused_ = false;
  RangeLocks locks_;
  mutable std::atomic<Time> last_given_up_;
  std::mutex flush_mutex_;
  absl::Status flush_failure_;
};

}  // namespace sm4d::nbd

#endif  // CLIENT_NBD_ENCRYPTED_DISK_H_
