// A key's bytes, ready for use, with the id that data names it by.

#ifndef COMMON_FORMAT_KEY_MATERIAL_H_
#define COMMON_FORMAT_KEY_MATERIAL_H_

#include <memory>
#include <optional>

#include "common/base/purpose.h"
#include "common/format/layout.h"
#include "sm4/key.h"

namespace sm4d {

struct KeyMaterial {
  KeyId id;
  sm4::Key key;
  // The second half of a 32-byte key.
  std::optional<sm4::Key> tweak_key;
};

// Keeps a key usable by work in progress, whatever becomes of the keyring.
using KeyLease = std::shared_ptr<const KeyMaterial>;

// `bytes` has 16 or 32 bytes. The result lies in locked memory.
absl::StatusOr<KeyLease> MakeKeyMaterial(Bytes bytes);

absl::StatusOr<KeyId> KeyIdOf(Bytes key);

absl::Status CheckKeyBytes(Purpose purpose, Bytes bytes);
SecretBytes BytesOf(const KeyMaterial& material);

}  // namespace sm4d

#endif  // COMMON_FORMAT_KEY_MATERIAL_H_
