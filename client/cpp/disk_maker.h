// Makes a new disk in an image.

#ifndef CLIENT_CPP_DISK_MAKER_H_
#define CLIENT_CPP_DISK_MAKER_H_

#include <functional>

#include "client/cpp/disk_image.h"
#include "client/cpp/storage_client.h"
#include "client/cpp/streams.h"

namespace sm4d {

// Destroys what `image` holds, and lays out the disk that `header` describes.
// It starts with all of `plaintext`, and reads as zeros from there on. The
// header is stored last, so a disk that was not finished cannot be served.
// `check_start` may refuse the first bytes, while the image is untouched.
absl::Status MakeDisk(
    const StorageClient& storage, const DiskHeader& header, Source& plaintext,
    const File& image,
    const std::function<absl::Status(Bytes)>& check_start = nullptr);

}  // namespace sm4d

#endif  // CLIENT_CPP_DISK_MAKER_H_
