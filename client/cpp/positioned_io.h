// Reading and writing a file or a device at an offset, from any thread.

#ifndef CLIENT_CPP_POSITIONED_IO_H_
#define CLIENT_CPP_POSITIONED_IO_H_

#include <absl/strings/cord.h>

#include <cstdint>

#include "common/base/file.h"

namespace sm4d {

// Fails if the file ends before `buffer` is full.
absl::Status ReadAt(const File& file, uint64_t offset, MutableBytes buffer);
absl::Status WriteAt(const File& file, uint64_t offset, const absl::Cord& data);

}  // namespace sm4d

#endif  // CLIENT_CPP_POSITIONED_IO_H_
