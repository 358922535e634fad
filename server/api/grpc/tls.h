// The daemon's certificates, kept up to date with their files.

#ifndef SERVER_API_GRPC_TLS_H_
#define SERVER_API_GRPC_TLS_H_

#include <grpcpp/security/server_credentials.h>

#include <ctime>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/app/config.h"

namespace sm4d {

// gRPC can watch files, but fails every handshake while they are wrong, as when
// only one of a pair has been replaced. So it watches copies in memory, which
// are replaced only by files that have been checked.
class Tls {
 public:
  static absl::StatusOr<std::unique_ptr<Tls>> Open(const TlsFiles& files);

  std::shared_ptr<grpc::ServerCredentials> Credentials() const;

  // Reads the files again, and adds to `report` what is to be said of them.
  // Thread-safe, as is Follow.
  void Check(Daemon::Report& report);
  // Reads these files, now and from now on. Whether there is a `client_ca`
  // cannot change.
  void Follow(TlsFiles files);

 private:
  // A file in memory whose path lasts while its contents are replaced.
  class Copy {
   public:
    // Returns whether that changed it.
    absl::StatusOr<bool> Hold(Bytes contents);
    // Empty until it holds something.
    std::string path() const;

   private:
    File file_{-1, ""};
    SecretBytes contents_;
  };

  explicit Tls(TlsFiles files) : files_(std::move(files)) {}

  absl::StatusOr<bool> Reload();

  std::mutex mutex_;
  TlsFiles files_;
  // The key and the chain in one, so that they change together.
  Copy identity_;
  Copy authorities_;
  std::time_t expires_at_ = 0;
  absl::Status last_reload_;
};

}  // namespace sm4d

#endif  // SERVER_API_GRPC_TLS_H_
