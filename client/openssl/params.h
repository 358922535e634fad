// OpenSSL's parameters. Its own helpers are in libcrypto, and linking that
// would tie the provider to one major version.

#ifndef CLIENT_OPENSSL_PARAMS_H_
#define CLIENT_OPENSSL_PARAMS_H_

#include <openssl/core.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace sm4d::provider {

using Bytes = std::span<const uint8_t>;
using MutableBytes = std::span<uint8_t>;

// Each reader gives nothing, and each writer false, if the parameter has the
// wrong type or too little room.

// For integers of 4 or 8 bytes, if they are not negative.
std::optional<uint64_t> NumberIn(const OSSL_PARAM& param);
// Nothing if it has only a size.
std::optional<MutableBytes> BytesIn(const OSSL_PARAM& param);
std::optional<std::string_view> TextIn(const OSSL_PARAM& param);

bool PutNumber(uint32_t number, OSSL_PARAM& param);
// A parameter that asks for a pointer gets one to `bytes` themselves.
bool PutBytes(Bytes bytes, OSSL_PARAM& param);
// `text` must be static, and end with a zero.
bool PutText(std::string_view text, OSSL_PARAM& param);

}  // namespace sm4d::provider

#endif  // CLIENT_OPENSSL_PARAMS_H_
