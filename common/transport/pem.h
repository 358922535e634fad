// TLS certificates and keys, read from PEM files. They are checked here because
// gRPC would say only that a handshake failed.

#ifndef COMMON_TRANSPORT_PEM_H_
#define COMMON_TRANSPORT_PEM_H_

#include <ctime>
#include <filesystem>
#include <string>

#include "common/base/bytes.h"
#include "common/base/status.h"

namespace sm4d {

// Both in plain PEM, however the files were saved.
struct Identity {
  std::string chain;
  SecretBytes key;
  std::time_t expires_at;
};

// Fails unless the key is that of the first certificate.
absl::StatusOr<Identity> ReadIdentity(const std::filesystem::path& chain,
                                      const std::filesystem::path& key);

absl::StatusOr<std::string> ReadAuthorities(const std::filesystem::path& file);

}  // namespace sm4d

#endif  // COMMON_TRANSPORT_PEM_H_
