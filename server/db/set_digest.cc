#include "server/db/set_digest.h"

#include "common/base/big_endian.h"

namespace sm4d {

absl::StatusOr<Mac> MacOf(HmacSm3& hmac, Fields fields) {
  SecretBytes message;
  message.reserve(256);
  for (const SqlParameter& field : fields) {
    if (const auto* number = std::get_if<int64_t>(&field)) {
      AppendBigEndian(static_cast<uint64_t>(*number), message);
      continue;
    }
    const auto* text = std::get_if<std::string_view>(&field);
    const Bytes bytes = text ? AsBytes(*text) : std::get<Bytes>(field);
    AppendBigEndian(uint64_t{bytes.size()}, message);
    message.insert(message.end(), bytes.begin(), bytes.end());
  }
  Mac mac = {};
  SM4D_RETURN_IF_ERROR(hmac.Compute(std::array{Bytes(message)}, mac));
  return mac;
}

SetDigest::Sum SetDigest::TermOf(Fields row) {
  const absl::StatusOr<Mac> mac = MacOf(hmac_, row);
  status_.Update(mac.status());
  if (!mac.ok()) return 0;
  return absl::MakeUint128(LoadBigEndian<uint64_t>(&(*mac)[0]),
                           LoadBigEndian<uint64_t>(&(*mac)[8]));
}

absl::StatusOr<Mac> SetDigest::Finish() {
  SM4D_RETURN_IF_ERROR(status_);
  return MacOf(hmac_, {"sum", static_cast<int64_t>(absl::Uint128High64(sum_)),
                       static_cast<int64_t>(absl::Uint128Low64(sum_))});
}

}  // namespace sm4d
