// What the formats take from OpenSSL: randomness and SM3.

#ifndef COMMON_FORMAT_PRIMITIVES_H_
#define COMMON_FORMAT_PRIMITIVES_H_

#include <array>
#include <initializer_list>

#include "common/base/bytes.h"
#include "common/base/constant_time.h"
#include "common/base/status.h"

namespace sm4d {

absl::Status FillRandom(MutableBytes bytes);
// From OpenSSL's separate generator for secrets.
absl::StatusOr<SecretBytes> RandomKey(size_t size);

// Of the parts, joined.
absl::StatusOr<std::array<uint8_t, 32>> Sm3(std::initializer_list<Bytes> parts);

// HKDF-Expand (RFC 5869) with HMAC-SM3. `info` is the parts, joined.
absl::StatusOr<SecretBytes> HkdfExpand(Bytes key,
                                       std::initializer_list<Bytes> info,
                                       size_t size);

}  // namespace sm4d

#endif  // COMMON_FORMAT_PRIMITIVES_H_
