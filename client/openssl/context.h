// What stands behind one EVP_CIPHER_CTX. provider-cipher(7) has the contract.

#ifndef CLIENT_OPENSSL_CONTEXT_H_
#define CLIENT_OPENSSL_CONTEXT_H_

#include <openssl/core_names.h>
#include <openssl/proverr.h>

#include <cstring>
#include <memory>

#include "client/openssl/params.h"
#include "sm4/backend.h"

namespace sm4d::provider {

// Programs tell failures apart by the default provider's reasons, so it has one
// of those.
struct [[nodiscard]] Status {
  bool ok() const { return reason == 0; }

  int reason = 0;
  const char* detail = nullptr;
};

// OpenSSL queues no error for this in GCM, and some programs count on that.
inline constexpr Status kBadTag = {-1};
inline constexpr Status kNoKey = {PROV_R_NO_KEY_SET};
inline constexpr Status kNoRoom = {PROV_R_OUTPUT_BUFFER_TOO_SMALL};
inline constexpr Status kBadParam = {PROV_R_FAILED_TO_GET_PARAMETER};

inline Status Refusal(const char* detail) {
  return {PROV_R_CIPHER_OPERATION_FAILED, detail};
}

inline Status StatusOf(sm4::Result result) {
  if (result == sm4::Result::kOk) return {};
  if (result == sm4::Result::kAuthenticationFailed) return kBadTag;
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): a literal.
  return Refusal(sm4::Describe(result).data());
}

inline Status Answered(bool was_put) {
  return was_put ? Status{} : Status{PROV_R_FAILED_TO_SET_PARAMETER};
}

// OpenSSL 3.0's headers lack it.
inline constexpr char kXtsStandard[] = "xts_standard";

// The output of one call. `data` is null where the input is associated data.
struct Output {
  uint8_t* data;
  size_t room;
  size_t written = 0;
};

// Returns `input`, first moved to `output` if the two overlap without starting
// together.
inline Bytes Aligned(Bytes input, uint8_t* output) {
  const auto from = reinterpret_cast<uintptr_t>(input.data());
  const auto to = reinterpret_cast<uintptr_t>(output);
  if (from == to || (from < to ? to - from : from - to) >= input.size()) {
    return input;
  }
  std::memmove(output, input.data(), input.size());
  return {output, input.size()};
}

class Context {
 public:
  virtual ~Context() = default;

  virtual std::unique_ptr<Context> Copy() const = 0;

  // `key` has the right size. Either it or `iv` may have null data, which keeps
  // the one from before.
  virtual Status Init(bool encrypts, Bytes key, Bytes iv) = 0;
  virtual Status Update(Bytes input, Output& output) = 0;
  virtual Status Final(Output& output) = 0;
  // EVP_Cipher, which neither pads nor holds anything back.
  virtual Status Crypt(Bytes input, Output& output) {
    return Update(input, output);
  }

  // Both pass over a name that they do not know.
  virtual Status Get(std::string_view name, OSSL_PARAM& param) = 0;
  virtual Status Set(std::string_view name, const OSSL_PARAM& param) = 0;
};

// For ECB, CBC, CFB, OFB and CTR, by their EVP_CIPH_*_MODE.
std::unique_ptr<Context> MakeClassic(unsigned mode,
                                     const sm4::Backend& backend);
std::unique_ptr<Context> MakeGcm(const sm4::Backend& backend);
std::unique_ptr<Context> MakeCcm(const sm4::Backend& backend);
std::unique_ptr<Context> MakeXts(const sm4::Backend& backend);

}  // namespace sm4d::provider

#endif  // CLIENT_OPENSSL_CONTEXT_H_
