#include "common/transport/pem.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>
#include <array>
#include <memory>

#include "common/base/limits.h"
#include "common/text/text_reader.h"

namespace sm4d {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

constexpr size_t kMaxPemBytes = 4 * kMebibyte;

// Its memory is wiped when freed.
Owned<BIO> NewBuffer() { return {BIO_new(BIO_s_secmem()), BIO_free_all}; }

Bytes Contents(BIO* buffer) {
  char* data = nullptr;
  const size_t size = BIO_get_mem_data(buffer, &data);
  return AsBytes({data, size});
}

absl::StatusOr<Owned<BIO>> ReadPem(const std::filesystem::path& path) {
  // gRPC's threads outlive main, so OpenSSL must not clean up under them. gRPC
  // asks the same, but only the first use of OpenSSL counts.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  // PEM is ASCII, so comments around it may be in any character set.
  absl::StatusOr<SecretBytes> text =
      ReadTextFile(path, kMaxPemBytes, "ISO-8859-1");
  if (absl::IsInvalidArgument(text.status())) {
    return Error(Code::kInvalidArgument, "{}, in PEM form",
                 MessageOf(text.status()));
  }
  SM4D_RETURN_IF_ERROR(text.status());
  // Or OpenSSL would pass over a block that follows a joined file's mark.
  std::erase_if(*text, [](uint8_t byte) { return byte > 127; });
  if (std::ranges::count(*text, '\n') == 0) {
    std::ranges::replace(*text, '\r', '\n');
  }
  Owned<BIO> buffer = NewBuffer();
  BIO_write(buffer.get(), text->data(), static_cast<int>(text->size()));
  return buffer;
}

bool SuitsTls(const EVP_PKEY* key) {
  std::array<char, 64> name = {};
  EVP_PKEY_get_group_name(key, name.data(), name.size(), nullptr);
  const std::string_view curve = name.data();
  return curve == "prime256v1" || curve == "secp384r1" ||
         EVP_PKEY_is_a(key, "ED25519") == 1 ||
         (EVP_PKEY_is_a(key, "RSA") == 1 && EVP_PKEY_get_bits(key) >= 2048);
}

struct Certificates {
  std::string pem;
  Owned<X509> first = {nullptr, X509_free};
};

absl::StatusOr<Certificates> ReadCertificates(
    const std::filesystem::path& path) {
  SM4D_ASSIGN_OR_RETURN(const Owned<BIO> in, ReadPem(path));
  const Owned<BIO> out = NewBuffer();
  Certificates read;
  while (X509* next = PEM_read_bio_X509(in.get(), nullptr, nullptr, nullptr)) {
    Owned<X509> certificate(next, X509_free);
    PEM_write_bio_X509(out.get(), next);
    if (read.first == nullptr) read.first = std::move(certificate);
  }
  const bool at_end =
      ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_clear_error();
  if (read.first == nullptr || !at_end) {
    return Error(Code::kInvalidArgument,
                 "{} does not hold whole certificates in PEM form (BEGIN "
                 "CERTIFICATE)",
                 Quoted(path.native()));
  }
  read.pem = AsText(Contents(out.get()));
  return read;
}

}  // namespace

absl::StatusOr<Identity> ReadIdentity(const std::filesystem::path& chain,
                                      const std::filesystem::path& key) {
  SM4D_ASSIGN_OR_RETURN(Certificates certificates, ReadCertificates(chain));
  SM4D_ASSIGN_OR_RETURN(const Owned<BIO> in, ReadPem(key));
  const auto no_password = [](char*, int, int, void*) { return -1; };
  const Owned<EVP_PKEY> secret(
      PEM_read_bio_PrivateKey(in.get(), nullptr, no_password, nullptr),
      EVP_PKEY_free);
  const bool matches =
      secret != nullptr &&
      X509_check_private_key(certificates.first.get(), secret.get()) == 1;
  ERR_clear_error();
  if (secret == nullptr) {
    return Error(Code::kInvalidArgument,
                 "{} does not hold a private key in PEM form, with no password",
                 Quoted(key.native()));
  }
  if (!matches) {
    return Error(Code::kInvalidArgument,
                 "{} is not the key of the first certificate in {}",
                 Quoted(key.native()), Quoted(chain.native()));
  }
  if (!SuitsTls(secret.get())) {
    return Error(Code::kInvalidArgument,
                 "TLS cannot use the key in {}; it takes RSA of 2048 bits or "
                 "more, P-256, P-384 or Ed25519, and not SM2",
                 Quoted(key.native()));
  }
  const Owned<BIO> out = NewBuffer();
  PEM_write_bio_PrivateKey(out.get(), secret.get(), nullptr, nullptr, 0,
                           nullptr, nullptr);
  const Bytes pem = Contents(out.get());
  std::tm end = {};
  ASN1_TIME_to_tm(X509_get0_notAfter(certificates.first.get()), &end);
  return Identity{std::move(certificates.pem),
                  SecretBytes(pem.begin(), pem.end()), timegm(&end)};
}

absl::StatusOr<std::string> ReadAuthorities(const std::filesystem::path& file) {
  SM4D_ASSIGN_OR_RETURN(Certificates certificates, ReadCertificates(file));
  return std::move(certificates.pem);
}

}  // namespace sm4d
