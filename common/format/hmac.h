// HMAC-SM3, from OpenSSL.

#ifndef COMMON_FORMAT_HMAC_H_
#define COMMON_FORMAT_HMAC_H_

#include <array>
#include <initializer_list>
#include <memory>

#include "common/base/bytes.h"
#include "common/base/status.h"

struct evp_mac_ctx_st;

namespace sm4d {

// For one thread at a time. It keeps the work that depends on the key alone.
class HmacSm3 {
 public:
  static constexpr size_t kBytes = 32;

  static absl::StatusOr<HmacSm3> Create(Bytes key);

  // Of the parts, joined.
  absl::Status Compute(std::span<const Bytes> parts,
                       std::span<uint8_t, kBytes> mac);

 private:
  using State = std::unique_ptr<evp_mac_ctx_st, void (*)(evp_mac_ctx_st*)>;

  explicit HmacSm3(State state) : state_(std::move(state)) {}

  State state_;
};

}  // namespace sm4d

#endif  // COMMON_FORMAT_HMAC_H_
