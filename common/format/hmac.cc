#include "common/format/hmac.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>

#include <string>

namespace sm4d {
namespace {

absl::Status NoHmac() {
  return Error(Code::kInternal, "OpenSSL gave no HMAC-SM3");
}

}  // namespace

absl::StatusOr<HmacSm3> HmacSm3::Create(Bytes key) {
  static EVP_MAC* const kHmac = EVP_MAC_fetch(nullptr, "HMAC", nullptr);
  State state(kHmac != nullptr ? EVP_MAC_CTX_new(kHmac) : nullptr,
              EVP_MAC_CTX_free);
  std::string digest = "SM3";
  const OSSL_PARAM settings[] = {
      OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
      OSSL_PARAM_construct_end()};
  if (state == nullptr ||
      EVP_MAC_init(state.get(), key.data(), key.size(), settings) != 1) {
    return NoHmac();
  }
  return HmacSm3(std::move(state));
}

absl::Status HmacSm3::Compute(std::span<const Bytes> parts,
                              std::span<uint8_t, kBytes> mac) {
  bool ok = EVP_MAC_init(state_.get(), nullptr, 0, nullptr) == 1;
  for (const Bytes part : parts) {
    ok = ok && EVP_MAC_update(state_.get(), part.data(), part.size()) == 1;
  }
  size_t written = 0;
  ok = ok && EVP_MAC_final(state_.get(), mac.data(), &written, kBytes) == 1;
  return ok ? absl::OkStatus() : NoHmac();
}

}  // namespace sm4d
