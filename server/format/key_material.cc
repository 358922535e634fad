#include "server/format/key_material.h"

#include <algorithm>

#include "server/format/primitives.h"

namespace sm4d {

absl::StatusOr<KeyId> KeyIdOf(Bytes key) {
  SM4D_ASSIGN_OR_RETURN(const auto digest, Sm3({AsBytes("sm4d key id"), key}));
  KeyId id = {};
  std::copy_n(digest.begin(), id.size(), id.begin());
  return id;
}

absl::StatusOr<KeyLease> MakeKeyMaterial(Bytes bytes) {
  SM4D_ASSIGN_OR_RETURN(const KeyId id, KeyIdOf(bytes));
  KeyMaterial material = {
      .id = id, .key = sm4::Key::Expanded(bytes.first<sm4::kKeyBytes>())};
  if (bytes.size() > sm4::kKeyBytes) {
    material.tweak_key = sm4::Key::Expanded(bytes.last<sm4::kKeyBytes>());
  }
  return std::make_shared<const KeyMaterial>(std::move(material));
}

}  // namespace sm4d
