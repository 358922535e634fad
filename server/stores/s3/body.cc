#include "server/stores/s3/body.h"

#include <openssl/evp.h>

#include <algorithm>

namespace sm4d {

// An error's text comes this way too, so there is always room for one.
ReplyBody::ReplyBody(size_t most_bytes, bool& overflowed)
    : std::iostream(this),
      most_bytes_(std::max<size_t>(most_bytes, 1 << 16)),
      overflowed_(overflowed) {}

std::streamsize ReplyBody::xsputn(const char* data, std::streamsize size) {
  const size_t held = bytes_.size();
  const size_t needed = held + size;
  overflowed_ = needed > most_bytes_;
  if (overflowed_) return 0;
  // Most bodies come in one piece, or else are as long as they may be.
  if (needed > bytes_.capacity()) {
    bytes_.reserve(held == 0 ? needed : most_bytes_);
  }
  bytes_.resize(needed);
  char* const start = reinterpret_cast<char*>(bytes_.data());
  std::copy_n(data, size, start + held);
  setg(start, start, start + needed);
  return size;
}

ReplyBody::Position ReplyBody::seekoff(std::streamoff offset, seekdir from,
                                       openmode side) {
  const std::streamoff size = bytes_.size();
  if (side == out) return offset == 0 && from != beg ? size : -1;
  if (from != beg) offset += from == cur ? gptr() - eback() : size;
  if (offset < 0 || offset > size) return -1;
  setg(eback(), eback() + offset, egptr());
  return offset;
}

ReplyBody::Position ReplyBody::seekpos(Position position, openmode side) {
  return seekoff(position, beg, side);
}

std::string Md5Of(Bytes bytes) {
  std::string md5(16, '\0');
  // Should this fail, the server refuses the upload.
  EVP_Digest(bytes.data(), bytes.size(), AsMutableBytes(md5).data(), nullptr,
             EVP_md5(), nullptr);
  return md5;
}

}  // namespace sm4d
