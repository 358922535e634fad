// What becomes of a frame.

#ifndef SERVER_TELEMETRY_VERDICT_H_
#define SERVER_TELEMETRY_VERDICT_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace sm4d {

// telemetry.proto explains them, with values one higher. The values are stored.
enum class Verdict : uint8_t {
  kStored,
  kRepeat,
  kMalformed,
  kUnknownDevice,
  kRevoked,
  kWrongSuite,
  kBadTag,
  kOldKey,
  kCounterReused,
  kExpired,
  kNotStored,
};

inline constexpr std::array<std::string_view, 11> kVerdictNames = {
    "stored",         "repeat",      "malformed", "unknown-device",
    "revoked",        "wrong-suite", "bad-tag",   "old-key",
    "counter-reused", "expired",     "not-stored"};

using VerdictCounts = std::array<uint64_t, kVerdictNames.size()>;

constexpr size_t IndexOf(Verdict verdict) {
  return static_cast<size_t>(verdict);
}

constexpr bool IsAcknowledged(Verdict verdict) {
  return verdict == Verdict::kStored || verdict == Verdict::kRepeat;
}

}  // namespace sm4d

#endif  // SERVER_TELEMETRY_VERDICT_H_
