// The bodies of requests and replies, in memory that is ours to bound and wipe.

#ifndef SERVER_STORES_S3_BODY_H_
#define SERVER_STORES_S3_BODY_H_

#include <absl/strings/escaping.h>
#include <aws/core/utils/stream/PreallocatedStreamBuf.h>

#include <iostream>
#include <memory>
#include <string>

#include "common/base/bytes.h"

namespace sm4d {

// Takes a reply's body, and fails once that is longer than expected. The SDK
// reads an error's text back out of it.
class ReplyBody : private std::streambuf, public std::iostream {
 public:
  ReplyBody(size_t most_bytes, bool& overflowed);

  SecretBytes Take() { return std::move(bytes_); }

 private:
  using Position = std::streampos;

  std::streamsize xsputn(const char* data, std::streamsize size) override;
  Position seekoff(std::streamoff offset, seekdir from, openmode side) override;
  Position seekpos(Position position, openmode side) override;

  const size_t most_bytes_;
  bool& overflowed_;
  SecretBytes bytes_;
};

// Lends bytes to a request.
class RequestBody : private Aws::Utils::Stream::PreallocatedStreamBuf,
                    public std::iostream {
 public:
  explicit RequestBody(Bytes bytes)
      : PreallocatedStreamBuf(const_cast<uint8_t*>(bytes.data()), bytes.size()),
        std::iostream(this) {}
};

// Sixteen bytes.
std::string Md5Of(Bytes bytes);

// `bytes` must outlive the request. The server checks their MD5.
template <typename Request>
void AttachBody(Request& request, Bytes bytes) {
  request.SetBody(std::make_shared<RequestBody>(bytes));
  request.SetContentLength(bytes.size());
  request.SetContentMD5(absl::Base64Escape(Md5Of(bytes)));
}

}  // namespace sm4d

#endif  // SERVER_STORES_S3_BODY_H_
