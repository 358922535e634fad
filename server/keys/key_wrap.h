// One key stored under another: a record, run at once on libsm4.

#ifndef SERVER_KEYS_KEY_WRAP_H_
#define SERVER_KEYS_KEY_WRAP_H_

#include <string>
#include <string_view>

#include "common/format/key_material.h"
#include "sm4/backend.h"

namespace sm4d {

class KeyWrapper {
 public:
  KeyWrapper(const sm4::Backend& backend, KeyLease key)
      : backend_(&backend), key_(std::move(key)) {}

  // `key` has 16 bytes.
  static absl::StatusOr<KeyWrapper> Of(const sm4::Backend& backend, Bytes key);

  const KeyId& id() const { return key_->id; }

  // `context` says whose key this is, so that a moved one does not unwrap.
  // Checks that the result does unwrap. The salt and the nonce are random
  // unless they are given.
  absl::StatusOr<std::string> Wrap(Bytes key, std::string_view context,
                                   Bytes salt_and_nonce = {}) const;
  absl::StatusOr<SecretBytes> Unwrap(Bytes wrapped,
                                     std::string_view context) const;

 private:
  const sm4::Backend* backend_;
  KeyLease key_;
};

}  // namespace sm4d

#endif  // SERVER_KEYS_KEY_WRAP_H_
