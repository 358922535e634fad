#include "client/cpp/positioned_io.h"

#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <vector>

namespace sm4d {

absl::Status ReadAt(const File& file, uint64_t offset, MutableBytes buffer) {
  while (!buffer.empty()) {
    const ssize_t size = pread(file.descriptor(), buffer.data(), buffer.size(),
                               static_cast<off_t>(offset));
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) return FileError("read", file.name());
    if (size == 0) {
      return Error(Code::kDataLoss,
                   "{} was cut short while in use: it has no byte {}",
                   Quoted(file.name()), offset);
    }
    buffer = buffer.subspan(size);
    offset += size;
  }
  return absl::OkStatus();
}

absl::Status WriteAt(const File& file, uint64_t offset,
                     const absl::Cord& data) {
  std::vector<iovec> parts;
  for (absl::Cord rest = data; !rest.empty(); parts.clear()) {
    for (const auto part : rest.Chunks()) {
      if (parts.size() == IOV_MAX) break;
      parts.push_back({const_cast<char*>(part.data()), part.size()});
    }
    const ssize_t size =
        pwritev(file.descriptor(), parts.data(), static_cast<int>(parts.size()),
                static_cast<off_t>(offset));
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) return FileError("write", file.name());
    rest.RemovePrefix(size);
    offset += size;
  }
  return absl::OkStatus();
}

}  // namespace sm4d
