// What libssl leaves to a cipher in TLS 1.2 and TLCP. Some vendors' builds have
// SM4 suites for those.

#ifndef CLIENT_OPENSSL_TLS_RECORDS_H_
#define CLIENT_OPENSSL_TLS_RECORDS_H_

#include <array>

#include "client/openssl/context.h"

namespace sm4d::provider {

inline constexpr size_t kTlsFixedIvBytes = 4;
inline constexpr size_t kTlsExplicitIvBytes = 8;
inline constexpr size_t kMaxTlsMacBytes = 64;

// A record's sequence number, type, version and length.
using TlsAad = std::array<uint8_t, 13>;

// Takes the explicit IV, and `tag_bytes`, off the length in `param`.
Status ReadTlsAad(const OSSL_PARAM& param, size_t tag_bytes,
                  std::optional<TlsAad>& aad);

// Splits a decrypted CBC record into its content, whose size it gives, its MAC
// and its padding. Bad padding gives a random MAC, and takes the same time, so
// that the peer cannot tell it from a bad MAC.
Status SplitCbcRecord(Bytes record, MutableBytes mac, size_t& content_bytes);

Status FillRandomly(MutableBytes bytes);

}  // namespace sm4d::provider

#endif  // CLIENT_OPENSSL_TLS_RECORDS_H_
