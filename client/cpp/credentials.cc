#include "client/cpp/credentials.h"

#include <sys/stat.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <tuple>
#include <utility>

#include "common/base/bytes.h"
#include "common/base/token_shape.h"
#include "common/text/key_file.h"
#include "common/text/text_reader.h"
#include "common/transport/pem.h"

namespace sm4d {
namespace {

namespace rpc = grpc::experimental;

constexpr std::string_view kScheme = "Bearer ";

// The value of the authorization header.
absl::StatusOr<SecretBytes> HeaderFor(SecretBytes token,
                                      std::string_view origin) {
  // White space, and whatever else pasting adds that a header cannot hold.
  std::erase_if(token, [](uint8_t byte) { return byte <= ' ' || byte > '~'; });
  if (!AsText(token).starts_with(kTokenPrefix)) {
    return Error(Code::kInvalidArgument,
                 "{} does not hold a token; `sm4ctl token create` makes one, "
                 "which starts with sm4d_",
                 origin);
  }
  SecretBytes header(kScheme.size() + token.size());
  std::ranges::copy(token, std::ranges::copy(kScheme, header.begin()).out);
  return header;
}

absl::StatusOr<SecretBytes> HeaderFromFile(const std::filesystem::path& path) {
  SM4D_ASSIGN_OR_RETURN(SecretBytes token,
                        ReadTextFile(path, kMaxKeyFileBytes));
  return HeaderFor(std::move(token), Quoted(path.native()));
}

// Differs once the file does. Nothing for what is missing or, like a pipe,
// cannot be read twice.
using FileStamp = std::optional<std::tuple<ino_t, off_t, time_t, int64_t>>;

FileStamp StampOf(const std::filesystem::path& path) {
  struct stat about = {};
  if (path.empty() || stat(path.c_str(), &about) != 0 ||
      !S_ISREG(about.st_mode)) {
    return std::nullopt;
  }
  return std::tuple(about.st_ino, about.st_size, about.st_ctim.tv_sec,
                    about.st_ctim.tv_nsec);
}

}  // namespace

// Thread-safe.
class Bearer {
 public:
  // `file` may be empty. `stamp` is from before it was read.
  Bearer(SecretBytes header, std::filesystem::path file, FileStamp stamp)
      : file_(std::move(file)),
        header_(std::move(header)),
        stamp_(std::move(stamp)) {}

  // While the file is missing or holds no whole token, the last one serves.
  SecretBytes Header() {
    const FileStamp stamp = StampOf(file_);
    const std::scoped_lock lock(mutex_);
    if (stamp && stamp != stamp_) {
      absl::StatusOr<SecretBytes> renewed = HeaderFromFile(file_);
      if (renewed.ok() && IdOfToken(AsText(*renewed).substr(kScheme.size()))) {
        header_ = *std::move(renewed);
        stamp_ = stamp;
      }
    }
    return header_;
  }

 private:
  const std::filesystem::path file_;
  std::mutex mutex_;
  SecretBytes header_;
  FileStamp stamp_;
};

namespace {

class Presenter : public rpc::Interceptor {
 public:
  explicit Presenter(SecretBytes header) : header_(std::move(header)) {}

  void Intercept(rpc::InterceptorBatchMethods* methods) override {
    if (methods->QueryInterceptionHookPoint(
            rpc::InterceptionHookPoints::PRE_SEND_INITIAL_METADATA)) {
      methods->GetSendInitialMetadata()->emplace("authorization",
                                                 AsText(header_));
    }
    methods->Proceed();
  }

 private:
  const SecretBytes header_;
};

class PresenterFactory : public rpc::ClientInterceptorFactoryInterface {
 public:
  explicit PresenterFactory(std::shared_ptr<Bearer> bearer)
      : bearer_(std::move(bearer)) {}

  rpc::Interceptor* CreateClientInterceptor(
      rpc::ClientRpcInfo* /*call*/) override {
    return new Presenter(bearer_->Header());
  }

 private:
  const std::shared_ptr<Bearer> bearer_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Bearer>> BearerOf(const ClientOptions& options) {
  if (!options.token.empty()) {
    SM4D_ASSIGN_OR_RETURN(SecretBytes header, HeaderFor({options.token.begin(),
                                                         options.token.end()},
                                                        "the token option"));
    return std::make_shared<Bearer>(std::move(header), "", std::nullopt);
  }
  if (options.token_file.empty()) return nullptr;
  const FileStamp stamp = StampOf(options.token_file);
  SM4D_ASSIGN_OR_RETURN(SecretBytes header, HeaderFromFile(options.token_file));
  std::error_code no_working_folder;
  return std::make_shared<Bearer>(
      std::move(header),
      stamp ? std::filesystem::absolute(options.token_file, no_working_folder)
            : "",
      stamp);
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> TlsOf(
    const ClientOptions& options) {
  grpc::SslCredentialsOptions tls;
  if (!options.ca_file.empty()) {
    SM4D_ASSIGN_OR_RETURN(tls.pem_root_certs, ReadAuthorities(options.ca_file));
  }
  if (options.cert_file.empty() != options.cert_key_file.empty()) {
    return Error(Code::kInvalidArgument,
                 "a client certificate needs both --cert-file and "
                 "--cert-key-file");
  }
  if (!options.cert_file.empty()) {
    SM4D_ASSIGN_OR_RETURN(
        const Identity identity,
        ReadIdentity(options.cert_file, options.cert_key_file));
    tls.pem_cert_chain = identity.chain;
    tls.pem_private_key = AsText(identity.key);
  }
  auto credentials = grpc::SslCredentials(tls);
  sm4::Wipe(tls.pem_private_key.data(), tls.pem_private_key.size());
  return credentials;
}

std::vector<std::unique_ptr<rpc::ClientInterceptorFactoryInterface>> Presenting(
    const std::shared_ptr<Bearer>& bearer) {
  std::vector<std::unique_ptr<rpc::ClientInterceptorFactoryInterface>> list;
  if (bearer != nullptr) {
    list.push_back(std::make_unique<PresenterFactory>(bearer));
  }
  return list;
}

}  // namespace sm4d
