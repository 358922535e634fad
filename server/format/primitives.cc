#include "server/format/primitives.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include <memory>

namespace sm4d {
namespace {

constexpr size_t kSm3Bytes = 32;

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

absl::Status OpenSslError(std::string_view what) {
  std::array<char, 256> reason = {};
  ERR_error_string_n(ERR_get_error(), reason.data(), reason.size());
  return Error(Code::kInternal, "OpenSSL gave no {}: {}", what, reason.data());
}

}  // namespace

absl::Status FillRandom(MutableBytes bytes) {
  if (RAND_bytes_ex(nullptr, bytes.data(), bytes.size(), 0) != 1) {
    return OpenSslError("random bytes");
  }
  return absl::OkStatus();
}

absl::StatusOr<SecretBytes> RandomKey(size_t size) {
  SecretBytes key(size);
  if (RAND_priv_bytes_ex(nullptr, key.data(), size, 0) != 1) {
    return OpenSslError("random bytes");
  }
  return key;
}

absl::StatusOr<std::array<uint8_t, 32>> Sm3(
    std::initializer_list<Bytes> parts) {
  const Owned<EVP_MD_CTX> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  bool ok = context && EVP_DigestInit(context.get(), EVP_sm3()) == 1;
  for (const Bytes part : parts) {
    ok = ok && EVP_DigestUpdate(context.get(), part.data(), part.size()) == 1;
  }
  std::array<uint8_t, kSm3Bytes> digest = {};
  if (!ok || EVP_DigestFinal(context.get(), digest.data(), nullptr) != 1) {
    return OpenSslError("SM3");
  }
  return digest;
}

// OpenSSL's own HKDF limits `info` to less than a context may hold.
absl::StatusOr<SecretBytes> HkdfExpand(Bytes key,
                                       std::initializer_list<Bytes> info,
                                       size_t size) {
  const Owned<EVP_MAC> hmac(EVP_MAC_fetch(nullptr, "HMAC", nullptr),
                            EVP_MAC_free);
  const Owned<EVP_MAC_CTX> context(hmac ? EVP_MAC_CTX_new(hmac.get()) : nullptr,
                                   EVP_MAC_CTX_free);
  std::string digest = "SM3";
  const OSSL_PARAM settings[] = {
      OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
      OSSL_PARAM_construct_end()};

  bool ok = context != nullptr;
  const auto add = [&](Bytes part) {
    ok = ok && EVP_MAC_update(context.get(), part.data(), part.size()) == 1;
  };
  SecretBytes output;
  for (uint8_t counter = 1; ok && output.size() < size; ++counter) {
    ok = EVP_MAC_init(context.get(), key.data(), key.size(), settings) == 1;
    if (counter > 1) add(Bytes(output).last(kSm3Bytes));
    for (const Bytes part : info) add(part);
    add({&counter, 1});
    output.resize(output.size() + kSm3Bytes);
    size_t written = 0;
    ok = ok && EVP_MAC_final(context.get(), &output[output.size() - kSm3Bytes],
                             &written, kSm3Bytes) == 1;
  }
  if (!ok) return OpenSslError("HMAC-SM3");
  output.resize(size);
  return output;
}

bool EqualInConstantTime(Bytes a, Bytes b) {
  return a.size() == b.size() &&
         CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace sm4d
