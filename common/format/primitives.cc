#include "common/format/primitives.h"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include <cstring>
#include <memory>

#include "common/format/hmac.h"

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
  // Looking it up costs more than hashing a token does.
  static const EVP_MD* const kSm3 = EVP_MD_fetch(nullptr, "SM3", nullptr);
  const Owned<EVP_MD_CTX> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  bool ok = context && EVP_DigestInit_ex(context.get(), kSm3, nullptr) == 1;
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
  SM4D_ASSIGN_OR_RETURN(HmacSm3 hmac, HmacSm3::Create(key));
  uint8_t counter = 1;
  // The block before, then `info`, then the counter.
  std::vector<Bytes> parts(1);
  parts.insert(parts.end(), info);
  parts.emplace_back(&counter, 1);
  SecretBytes output(size + kSm3Bytes);
  for (size_t at = 0; at < size; at += kSm3Bytes, ++counter) {
    const auto block = MutableBytes(output).subspan(at).first<kSm3Bytes>();
    SM4D_RETURN_IF_ERROR(hmac.Compute(parts, block));
    parts[0] = block;
  }
  output.resize(size);
  return output;
}

}  // namespace sm4d
