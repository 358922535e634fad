// Encrypts the file "plain" as "sealed", through the daemon at $SM4D_SERVER.

#include <fcntl.h>

#include <cstdio>

#include "client/cpp/client.h"

namespace {

absl::Status Encrypt() {
  SM4D_ASSIGN_OR_RETURN(const auto client, sm4d::Client::Create());
  SM4D_ASSIGN_OR_RETURN(const auto in, sm4d::File::Open("plain", O_RDONLY));
  SM4D_ASSIGN_OR_RETURN(
      const auto out, sm4d::File::Open("sealed", O_WRONLY | O_CREAT | O_EXCL));
  sm4d::FileSource source(in);
  sm4d::FileSink sink(out);
  return client.EncryptObject("k", "", source, sink);
}

}  // namespace

int main() {
  const absl::Status status = Encrypt();
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
