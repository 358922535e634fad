#include "server/api/grpc/tls.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "common/format/primitives.h"
#include "common/transport/pem.h"

namespace sm4d {

absl::StatusOr<bool> Tls::Copy::Hold(Bytes contents) {
  if (EqualInConstantTime(contents, contents_)) return false;
  File next(memfd_create("sm4d-tls", MFD_CLOEXEC), "a file in memory");
  if (next.descriptor() < 0) return FileError("make", next.name());
  SM4D_RETURN_IF_ERROR(next.Write(contents));
  if (file_.descriptor() < 0) {
    file_ = std::move(next);
  } else if (dup3(next.descriptor(), file_.descriptor(), O_CLOEXEC) < 0) {
    return FileError("replace", next.name());
  }
  contents_.assign(contents.begin(), contents.end());
  return true;
}

std::string Tls::Copy::path() const {
  if (file_.descriptor() < 0) return "";
  return fmt::format("/proc/self/fd/{}", file_.descriptor());
}

absl::StatusOr<std::unique_ptr<Tls>> Tls::Open(const TlsFiles& files) {
  std::unique_ptr<Tls> tls(new Tls(files));
  SM4D_RETURN_IF_ERROR(tls->Reload().status());
  return tls;
}

absl::StatusOr<bool> Tls::Reload() {
  bool changed = false;
  if (!files_.client_ca.empty()) {
    SM4D_ASSIGN_OR_RETURN(const std::string authorities,
                          ReadAuthorities(files_.client_ca));
    SM4D_ASSIGN_OR_RETURN(changed, authorities_.Hold(AsBytes(authorities)));
  }
  SM4D_ASSIGN_OR_RETURN(Identity read, ReadIdentity(files_.cert, files_.key));
  read.key.insert(read.key.end(), read.chain.begin(), read.chain.end());
  SM4D_ASSIGN_OR_RETURN(const bool renewed, identity_.Hold(read.key));
  expires_at_ = read.expires_at;
  return changed || renewed;
}

// What replaces these functions is newer than Debian 12's gRPC.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
std::shared_ptr<grpc::ServerCredentials> Tls::Credentials() const {
  namespace rpc = grpc::experimental;
  rpc::TlsServerCredentialsOptions options(
      std::make_shared<rpc::FileWatcherCertificateProvider>(
          identity_.path(), identity_.path(), authorities_.path(),
          /*refresh_interval_sec=*/1));
  options.watch_identity_key_cert_pairs();
  if (!files_.client_ca.empty()) {
    options.watch_root_certs();
    options.set_cert_request_type(
        GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return rpc::TlsServerCredentials(options);
}
#pragma GCC diagnostic pop

void Tls::Follow(TlsFiles files) {
  {
    const std::scoped_lock lock(mutex_);
    if (files.client_ca.empty() != files_.client_ca.empty()) {
      files.client_ca = files_.client_ca;
    }
    files_ = std::move(files);
  }
  Daemon::Report ignored;
  Check(ignored);
}

void Tls::Check(Daemon::Report& report) {
  const std::scoped_lock lock(mutex_);
  const absl::StatusOr<bool> changed = Reload();
  if (!changed.ok()) {
    report.warnings.push_back("the old TLS certificates stay in use: " +
                              MessageOf(changed.status()));
    if (changed.status() != last_reload_) {
      spdlog::warn("{}", report.warnings.back());
    }
  } else if (*changed) {
    spdlog::info("reloaded the TLS certificates");
  }
  last_reload_ = changed.status();

  constexpr std::time_t kDay = 86400;
  const std::time_t left = expires_at_ - std::time(nullptr);
  if (left < 7 * kDay) {
    report.warnings.push_back(
        fmt::format("the TLS certificate {} {}", Quoted(files_.cert.native()),
                    left < 0 ? "has expired" : "expires within a week"));
  }
  report.samples.push_back({"sm4d_tls_expiry_timestamp_seconds",
                            "When the daemon's certificate expires.",
                            static_cast<double>(expires_at_)});
}

}  // namespace sm4d
