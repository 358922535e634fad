#include "server/keyring/snapshot.h"

#include "common/key_name.h"

namespace sm4d {

absl::StatusOr<NamedKeyPtr> KeySnapshot::Find(std::string_view name) const {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) {
    SM4D_RETURN_IF_ERROR(CheckKeyName(name));
    return Error(Code::kNotFound,
                 "there is no key named {}; `sm4ctl key list` shows the keys",
                 Quoted(name));
  }
  return found->second;
}

absl::StatusOr<const KeySnapshot::Found*> KeySnapshot::FindById(
    const KeyId& id) const {
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) {
    return Error(Code::kNotFound,
                 "unknown key: this daemon has no aead key with id {}; use the "
                 "daemon that encrypted the data, or import its key",
                 Hex(id));
  }
  return &found->second;
}

void KeySnapshot::Put(const NamedKeyPtr& key) {
  by_name_[key->name] = key;
  if (key->purpose != Purpose::kAead) return;
  for (const KeyVersion& version : key->versions) {
    by_id_[version.id] = {key, &version};
  }
}

}  // namespace sm4d
