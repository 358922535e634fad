#include "common/base/file.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <utility>

namespace sm4d {

absl::StatusOr<File> File::Open(const std::filesystem::path& path, int flags,
                                mode_t mode) {
  const int descriptor = open(path.c_str(), flags | O_CLOEXEC, mode);
  if (descriptor < 0) return FileError("open", path.native());
  return File(descriptor, path);
}

absl::StatusOr<File> File::Duplicate(int descriptor, std::string name) {
  const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 3);
  if (copy < 0) return FileError("use", name);
  return File(copy, std::move(name));
}

File::File(int descriptor, std::string name)
    : descriptor_(descriptor), name_(std::move(name)) {}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)),
      name_(std::move(other.name_)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(name_, other.name_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::StatusOr<struct stat> File::Stat() const {
  struct stat info = {};
  if (fstat(descriptor_, &info) != 0) return FileError("examine", name_);
  return info;
}

// An inherited descriptor may be non-blocking.
bool File::Retry(int16_t events) const {
  if (errno != EAGAIN) return errno == EINTR;
  pollfd wanted = {.fd = descriptor_, .events = events};
  poll(&wanted, 1, -1);
  return true;
}

absl::StatusOr<size_t> File::ReadSome(MutableBytes buffer) const {
  while (true) {
    const ssize_t size = read(descriptor_, buffer.data(), buffer.size());
    if (size >= 0) return size;
    if (!Retry(POLLIN)) return FileError("read", name_);
  }
}

absl::StatusOr<size_t> File::ReadFull(MutableBytes buffer) const {
  size_t filled = 0;
  while (filled < buffer.size()) {
    SM4D_ASSIGN_OR_RETURN(const size_t size, ReadSome(buffer.subspan(filled)));
    if (size == 0) break;
    filled += size;
  }
  return filled;
}

absl::Status File::Write(Bytes bytes) const {
  iovec part = {const_cast<uint8_t*>(bytes.data()), bytes.size()};
  return Write({&part, 1});
}

absl::Status File::Write(std::span<iovec> parts) const {
  while (!parts.empty()) {
    const int count = static_cast<int>(std::min<size_t>(parts.size(), IOV_MAX));
    const ssize_t written = writev(descriptor_, parts.data(), count);
    if (written < 0) {
      if (Retry(POLLOUT)) continue;
      return FileError("write", name_);
    }
    size_t left = written;
    while (!parts.empty() && parts[0].iov_len <= left) {
      left -= parts[0].iov_len;
      parts = parts.subspan(1);
    }
    if (left > 0) {
      parts[0] = {static_cast<char*>(parts[0].iov_base) + left,
                  parts[0].iov_len - left};
    }
  }
  return absl::OkStatus();
}

absl::Status File::Sync() const {
  // EINVAL: this kind of file has nothing to sync.
  if (fsync(descriptor_) != 0 && errno != EINVAL) {
    return FileError("write", name_);
  }
  return absl::OkStatus();
}

absl::Status SyncFolder(const std::filesystem::path& folder) {
  const absl::StatusOr<File> file = File::Open(folder, O_RDONLY | O_DIRECTORY);
  // A folder that may be written but not listed cannot be opened to sync.
  if (absl::IsPermissionDenied(file.status())) return absl::OkStatus();
  return file.ok() ? file->Sync() : file.status();
}

}  // namespace sm4d
