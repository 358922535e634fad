// An image from its opening to its serving, across nbdkit's fork.

#ifndef CLIENT_NBD_SERVED_DISK_H_
#define CLIENT_NBD_SERVED_DISK_H_

#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "client/cpp/options.h"
#include "client/nbd/encrypted_disk.h"

namespace sm4d::nbd {

struct DiskSettings {
  std::string image;
  // As for Client::Create.
  std::string server;
  ImageAccess access = ImageAccess::kWrite;
  CipherIn cipher_in = CipherIn::kDaemon;
  Patience patience;
};

class ServedDisk {
 public:
  // Locks the image, and has the daemon check its header. It leaves no thread
  // behind, so the process may still fork.
  static absl::StatusOr<std::unique_ptr<ServedDisk>> Open(
      DiskSettings settings);

  // After the last fork.
  absl::Status Start();

  // Once started.
  EncryptedDisk& disk() { return *disk_; }

  // What to tell the user about the header's copies, or nothing.
  std::string HeaderWarning() const;

 private:
  ServedDisk(DiskSettings settings, File image, File folder,
             const ChosenHeader& chosen);

  // With the cipher here, the key would look unused, and could be disabled and
  // destroyed with nothing failing until the next start. So this uses it.
  void Watch(const StorageClient& storage, const std::stop_token& stop);

  const DiskSettings settings_;
  const File image_;
  // The working directory at the start.
  const File folder_;
  const ChosenHeader chosen_;
  std::optional<EncryptedDisk> disk_;
  std::jthread watcher_;
};

}  // namespace sm4d::nbd

#endif  // CLIENT_NBD_SERVED_DISK_H_
