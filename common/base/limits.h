// The service's limits. docs/api.md and the .proto files state them for users.

#ifndef COMMON_BASE_LIMITS_H_
#define COMMON_BASE_LIMITS_H_

#include <cstddef>
#include <cstdint>

namespace sm4d {

inline constexpr size_t kKibibyte = 1024;
inline constexpr size_t kMebibyte = 1024 * kKibibyte;

inline constexpr size_t kMaxKeyNameBytes = 128;
// So that a key with all its versions fits one reply.
inline constexpr size_t kMaxKeyVersions = 100'000;
// The longest rotation period and waiting period, in seconds.
inline constexpr int64_t kLongestKeyPeriod = int64_t{100} * 365 * 24 * 3600;

inline constexpr size_t kMaxContextBytes = 64 * kKibibyte;
inline constexpr size_t kMaxValueBytes = kMebibyte;

// Records and contexts together. What is left of gRPC's default 4 MiB holds a
// reply's lengths, codes and messages.
inline constexpr size_t kMaxBatchBytes = 3 * kMebibyte;
inline constexpr size_t kMaxBatchItems = 65'536;
inline constexpr size_t kMaxBatchErrorMessages = 1000;

// What an item of a raw batch counts towards kMaxBatchBytes, with room for a
// tag or padding.
constexpr size_t RawItemWeight(size_t input, size_t iv, size_t aad,
                               bool gives_text) {
  return (input + iv + 16) * (gives_text ? 2 : 1) + aad;
}

// The same for a column's value, with room for a record's overhead. Each
// character is compared with the whole of FF1's alphabet.
constexpr size_t ValueWeight(size_t value, size_t context, size_t alphabet) {
  return (value + 49) * (1 + alphabet / 256) + context;
}

// For a raw message's IV, and for its associated data.
inline constexpr size_t kMaxRawParameterBytes = kMebibyte;
// Of plaintext. The daemon holds all of it until the tag is checked.
inline constexpr size_t kMaxRawGcmBytes = 256 * kMebibyte;

// Far above the other limits, so that a caller who passes one of those hears
// it from the daemon, with the way out, and not from gRPC.
inline constexpr size_t kMaxMessageBytes = 64 * kMebibyte;

// For a parsed request's items and fields, beyond their bytes. The largest list
// of devices comes closest.
inline constexpr size_t kMaxParsingBytes = 40 * kMebibyte;

inline constexpr size_t kMaxOpenStreams = 1024;

}  // namespace sm4d

#endif  // COMMON_BASE_LIMITS_H_
