#include "bench/openssl_enc.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "bench/testbed.h"
#include "bench/workload.h"

namespace sm4d::bench {

std::string OpenSslEnc::Name() const {
  return fmt::format("openssl enc {} {}", cipher_,
                     OpenSSL_version(OPENSSL_VERSION_STRING));
}

OpenSslEnc::OpenSslEnc(std::string password_file, std::string cipher)
    : password_file_(std::move(password_file)),
      password_(Hex(RandomBytes(16))),
      cipher_(std::move(cipher)) {
  WriteFile(password_file_, AsBytes(password_));
}

std::vector<std::string> OpenSslEnc::Command(
    std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(),
                   {SM4D_OPENSSL_COMMAND, "enc", cipher_, "-nosalt", "-iter",
                    "1", "-md", "sha256", "-pass", "file:" + password_file_});
  return arguments;
}

std::vector<uint8_t> OpenSslEnc::Apply(std::vector<uint8_t> text) const {
  std::array<uint8_t, 32> derived = {};
  PKCS5_PBKDF2_HMAC(password_.data(), static_cast<int>(password_.size()),
                    nullptr, 0, 1, EVP_sha256(), derived.size(),
                    derived.data());
  const sm4::Key key{std::span(derived).first<16>()};
  sm4::Job job = {.key = &key,
                  .iv = std::span(derived).last<16>(),
                  .input = text,
                  .output = text};
  sm4::Run({&job, 1});
  return text;
}

}  // namespace sm4d::bench
